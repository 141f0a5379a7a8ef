/* Folders, the access token and other settings, from the environment variables of huggingface_hub
 * and from BOUGH_HOME. An empty variable counts as unset. */
#pragma once

#include "base/folder.h"

/* The first of these variables that is set, or NULL. */
#define HUB_SETTING(...) hub_first_setting((const char *const[]){__VA_ARGS__, NULL})
const char *hub_first_setting(const char *const *names);

bool hub_is_offline(void);
bool hub_cache_folder(char out[PATH_BYTES], bough_error *error);
bool hub_quant_cache_folder(char out[PATH_BYTES], bough_error *error);
bool hub_prompt_folder(char out[PATH_BYTES], bough_error *error);
bool hub_shader_folder(char out[PATH_BYTES], bough_error *error);
bool hub_tuning_folder(char out[PATH_BYTES], bough_error *error);
/* Appends the user's access token, if there is one. It is safe to put in a header. */
bool hub_token(buffer *out, bough_error *error);
/* How long a connection may stay silent. */
double hub_stall_seconds(void);

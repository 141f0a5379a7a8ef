/* Readers of settings that several families have: kinds of layer, DeltaNet and experts. A family's
 * read_config calls those that apply to it. Errors name the key. */
#pragma once

#include "checkpoint/config/config.h"

/* A model has layers of full attention, and of at most one `other` kind. This makes the layer at
 * `first_plain` in each period a full one. With a period of 0, none is. */
void layers_repeat_kinds(model_config *config, layer_kind other, int period, int first_plain);
/* Reads config.json's layer_types, if it has them. */
bool layers_read_types(const settings *from, layer_kind other, model_config *config,
                       bough_error *error);
/* Reads a GGUF's list of flags, if it has it: true for each layer of the other kind. */
bool layers_read_flags(const settings *from, const char *key, layer_kind other,
                       model_config *config, bough_error *error);
/* Fails unless the list under `key`, of `count` items, has one for each layer. */
bool layers_check_count(const char *key, size_t count, const model_config *config,
                        bough_error *error);

/* Fails if the key states a sliding window, or if it is absent and `window` is one. A window that
 * covers the whole context masks nothing, so it is accepted. */
bool layers_refuse_window(const settings *from, const char *key, int window, int context,
                          bough_error *error);
/* A read_config for a family whose layers all have full attention. */
bool layers_read_full_attention(const config_source *source, model_config *config,
                                model_layout *layout, bough_error *error);

bool layers_read_deltanet(const settings *from, recurrent_config *out, bough_error *error);

/* The keys that families spell differently. All but gguf_width are config.json's. */
typedef struct {
    const char *count, *width, *gguf_width;
    const char *shared_width; /* NULL: the family has no shared expert */
} expert_keys;

bool layers_read_experts(const settings *from, const expert_keys *keys, expert_config *out,
                         bough_error *error);

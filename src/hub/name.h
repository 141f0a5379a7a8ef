/* Parses model names that are URLs: hf.co/OWNER/REPO:QUANT, or a link copied from the hub. */
#pragma once

#include "base/folder.h"

typedef enum {
    HUB_LITERAL, /* for removing: a link to a file never means more than that file */
    HUB_LENIENT, /* a link to config.json or the like, or Ollama's :latest, means the repository */
} hub_reading;

/* Rewrites such a URL as OWNER/REPO[:QUANT], where the path of a file or folder serves as the
 * QUANT. Any other URL is refused, and a name that is not a URL is copied unchanged. */
bool hub_plain_name(char out[PATH_BYTES], const char *model, hub_reading reading,
                    bough_error *error);

/* A vision tower's shape and its image preprocessing settings, from a folder's JSON files or from
 * the metadata of an mmproj GGUF. */
#pragma once

#include "base/json.h"
#include "checkpoint/checkpoint.h"

typedef enum { TOWER_QWEN35, TOWER_MINICPM, TOWER_MUSE, TOWER_FAMILIES } tower_family;

enum { MAX_PATCH_SIDE = 64, MAX_FRAMES = 2, MAX_TABLE_SIDE = 256, MAX_SLICES = 63 };

/* Every size that the family uses is positive. The head size, hidden / heads, is a multiple of
 * 4. */
typedef struct {
    tower_family family;
    int layers, hidden, feed_forward, heads;
    int patch, frames; /* a still image fills every frame of the patch's kernel */
    int table_side;    /* of the square table of learned positions; tower.c fills it in */
    int output;        /* the width of an embedding */
    float norm_epsilon, rope_theta;
    bool exact_gelu; /* in the layers; otherwise GELU's tanh approximation */
    bool lanczos;    /* the filter for resizing; if not, bicubic */
    float mean[3], deviation[3];
    /* Qwen3.5 */
    int least_pixels, most_pixels;
    /* MiniCPM-V */
    int slice_side, most_slices;
    int merged_after; /* the layer that the first merge follows, or -1 */
    bool numbered;    /* the prompt has each image's number before it */
    /* Muse Glimmer */
    int most_rows;
    int adapter; /* the adapter's inner width; tower.c fills it in */
    bool windowed[MAX_LAYERS];
} tower_config;

/* "Qwen3.5" and so on, for messages. */
const char *tower_family_name(tower_family kind);

/* Whether config.json has a vision_config of a known family. */
bool tower_config_is_in(const json *root, tower_family *kind);
/* `root` is the folder's config.json. Errors name the file. */
bool tower_config_from_folder(const char *folder, const json *root, tower_config *out,
                              bough_error *error);
/* Errors name the key, not the file. */
bool tower_config_from_gguf(const gguf *metadata, tower_config *out, bough_error *error);

/* A vision tower's shape and its image preprocessing settings, from a folder's JSON files or from
 * the metadata of an mmproj GGUF. */
#pragma once

#include "checkpoint/tower/family.h"

/* The tower that goes with config.json's model_type, or NULL. */
const tower_family *tower_for_model_type(const family_registry *known, const json *root);
/* The same, but NULL also if config.json has no vision_config. */
const tower_family *tower_in_config(const family_registry *known, const json *root);
/* `root` is the folder's config.json. Errors name the file. */
bool tower_config_from_folder(const family_registry *known, const char *folder, const json *root,
                              model_config *out, model_layout *layout, bough_error *error);

/* The errors of these two name the key, not the file. */
const tower_family *tower_in_gguf(const family_registry *known, const gguf *metadata,
                                  bough_error *error);
bool tower_config_from_gguf(const gguf *metadata, const tower_family *family,
                            const tensor_index *stored, model_config *out, model_layout *layout,
                            bough_error *error);

/* For descriptors: sets *exact to whether the key names GELU itself or its tanh approximation. */
bool tower_read_gelu(const settings *from, const char *key, bool *exact, bough_error *error);

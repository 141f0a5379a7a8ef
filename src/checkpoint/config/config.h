/* A model's shape, from config.json or from GGUF metadata. Errors name the key, not the file. */
#pragma once

#include "checkpoint/family.h"

enum { MAX_HEADS = 1024, MAX_WIDTH = 1 << 18, MAX_VOCABULARY = 1 << 21 };

bool config_from_json(const family_registry *known, const json *root, model_config *out,
                      model_layout *layout, bough_error *error);

const model_family *config_gguf_family(const family_registry *known, const gguf *metadata,
                                       bough_error *error);
bool config_from_gguf(const gguf *metadata, const model_family *family, const tensor_index *stored,
                      model_config *out, model_layout *layout, bough_error *error);

/* The first class in config.json's `architectures`, or an empty slice. */
static inline slice config_class(const json *root) {
    return json_string(json_at(json_get(root, "architectures"), 0));
}

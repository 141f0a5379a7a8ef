/* A model's shape, from config.json or from GGUF metadata. Errors name the key, not the file. */
#pragma once

#include "base/json.h"
#include "checkpoint/config/family.h"
#include "checkpoint/tensors/tensor_index.h"

enum { MAX_HEADS = 1024, MAX_WIDTH = 1 << 18, MAX_VOCABULARY = 1 << 21 };

/* What the settings say about how the tensors are stored. */
typedef struct {
    const family *kind;
    bool in_folder;    /* in the conventions of transformers or MLX, not GGUF's */
    bool packed;       /* quantised by MLX */
    bool tied;         /* the head is the embedding table, whatever else is stored */
    bool may_tie;      /* the head is tied if none is stored */
    int draft_layers;  /* GGUF's MTP blocks, which follow the last layer */
    float query_scale; /* Muse Glimmer's scale for queries, in a folder */
} model_layout;

bool config_from_json(const json *root, model_config *out, model_layout *layout,
                      bough_error *error);

const family *config_gguf_family(const gguf *metadata, bough_error *error);
bool config_from_gguf(const gguf *metadata, const family *kind, const tensor_index *stored,
                      model_config *out, model_layout *layout, bough_error *error);

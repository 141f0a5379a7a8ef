/* The model families and tensor names that Bough knows, as each format spells them. */
#pragma once

#include "base/buffer.h"

typedef struct {
    const char *architecture; /* GGUF's general.architecture */
    const char *model_type;   /* config.json's */
    /* transformers' defaults for keys that config.json leaves out; 0: derived from other sizes */
    int context, head_size;
    bool gguf_interleaves; /* GGUF stores Q and K so that RoPE pairs neighbouring rows */
} family;

/* By model_type, or else by architecture. The error lists the known ones. */
const family *family_find(slice name, bool is_model_type, bough_error *error);

/* What a tensor does, as far as loading cares. */
typedef enum {
    PART_OTHER,
    PART_EMBEDDING,
    PART_HEAD,
    PART_QUERY,
    PART_KEY,
    PART_VALUE,
    PART_DOWN,
    PART_ABSORBED, /* a table that the config replaces */
} tensor_part;

typedef struct {
    char name[64]; /* GGUF's */
    tensor_part part;
    int layer; /* -1 outside the layers */
} tensor_identity;

/* False if the name, Hugging Face's or else GGUF's, is not a known one. */
bool family_identify(const char *name, bool is_hugging_face, tensor_identity *out);

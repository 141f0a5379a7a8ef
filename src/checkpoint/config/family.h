/* The model families that Bough knows, and what sets each apart at load. */
#pragma once

#include "base/buffer.h"

/* Families of one design share their settings and their tensors' names. */
typedef enum {
    DESIGN_LLAMA = 1,
    DESIGN_QWEN35 = 2,
    DESIGN_MUSE = 4,
    DESIGN_DFLASH = 8, /* every block drafter */
    DESIGN_MTP = 16,   /* no family's: names that Qwen3.5's MTP head has beyond its trunk's */
    DESIGN_BERT = 32,
} family_design;

typedef struct {
    const char *architecture; /* GGUF's general.architecture */
    const char *model_type;   /* config.json's; a text_config has it with "_text" added */
    family_design design;
    /* transformers' defaults for keys that config.json leaves out; 0: derived from other sizes */
    int context, head_size;
    bool gguf_interleaves; /* GGUF stores Q and K so that RoPE pairs neighbouring rows */
    bool has_experts;
} family;

/* It is no model, so family_find does not know it. */
extern const family FAMILY_DFLASH;

/* By model_type, or else by architecture. The error lists the known ones. */
const family *family_find(slice name, bool is_model_type, bough_error *error);

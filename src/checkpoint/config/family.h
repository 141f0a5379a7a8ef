/* The model families that Bough knows, and how they differ at load. */
#pragma once

#include "base/buffer.h"

/* Families of one design share their settings and their tensors' names. */
typedef enum {
    DESIGN_LLAMA = 1,
    DESIGN_QWEN35 = 2,
    DESIGN_MUSE = 4,
    DESIGN_DFLASH = 8, /* every block drafter */
    DESIGN_MTP = 16,   /* not a family: the extra tensor names of Qwen3.5's MTP head */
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

/* The block drafters. They cannot run alone, so family_find does not list them. */
extern const family FAMILY_DFLASH;

/* Looks `name` up as config.json's model_type or as GGUF's architecture. The error lists the known
 * names. */
const family *family_find(slice name, bool is_model_type, bough_error *error);

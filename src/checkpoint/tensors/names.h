/* Tensor names, as GGUF, transformers and MLX spell them. */
#pragma once

#include "checkpoint/checkpoint.h"

/* What a tensor does, as far as loading cares. */
typedef enum {
    PART_OTHER,
    PART_EMBEDDING,
    PART_HEAD,
    PART_QUERY,
    PART_QUERY_GATE, /* each head's query rows, then its gate rows */
    PART_KEY,
    PART_VALUE,
    PART_FUSED_QKV, /* the query rows, then as many key rows and value rows */
    PART_HEAD_NORM, /* of each query or key head */
    PART_DOWN,
    PART_GATE_UP, /* each expert's gate rows, then its up rows */
    PART_CONTROL, /* a small, sensitive matrix: a router, decays, gates or positions */
    PART_CONVOLUTION,
    PART_DECAY_RATE,
    PART_FINE, /* a drafter's matrix that 4 bits would hurt, or would not make faster */
    PART_BASE_KERNEL,
    PART_PATCH_KERNEL,
    PART_UNUSED, /* a table that the config replaces, or part of a vision tower or a drafter */
} tensor_part;

/* The width of a matrix's input. */
typedef enum {
    INPUT_HIDDEN,
    INPUT_ATTENDED,
    INPUT_RECURRED,
    INPUT_INNER,
    INPUT_EXPERT,
    INPUT_SHARED_EXPERT,
    INPUT_HIDDEN_STATES,
    INPUT_PAIR,
    INPUT_RANK,
    /* In a vision tower */
    INPUT_PATCH,
    INPUT_MERGED,       /* 2 x 2 patches */
    INPUT_MERGED_INNER, /* four times feed_forward */
    INPUT_SHUFFLED,     /* a whole cell's patches */
    INPUT_ADAPTER,
} tensor_input;

/* One tensor's two names, without ".weight" or ".bias" unless `whole`. In the folder's name, '#'
 * stands for the number of an expert. */
typedef struct name_row {
    const char *gguf, *folder;
    tensor_part part;
    tensor_input input;
    bool whole;
    bool of_experts; /* it has the rows of all experts, or of expert '#' */
    bool centred;    /* a norm that transformers stores as its weights minus 1 */
} name_row;

/* Any field may be NULL. Each list ends with a zeroed item. */
typedef struct {
    const name_row *model;
    const name_row *layer; /* these follow "blk.N." and "layers.N." */
    /* For folders: what stands for "layers.", a prefix that any name may have, and the prefixes of
     * tensors to leave out. */
    const char *layer_prefix, *wrapper;
    const char *const *ignored;
} name_table;

typedef struct {
    char name[64]; /* GGUF's */
    tensor_part part;
    tensor_input input;
    int layer;       /* -1 outside the layers */
    int expert;      /* -1 unless the tensor is one expert's part of `name` */
    bool of_experts; /* `name` has the rows of all experts */
    bool centred;    /* a norm that transformers stores as its weights minus 1 */
} tensor_identity;

/* Identifies a tensor by its name in a folder or in a GGUF. Returns false if this family has no
 * such tensor, but sets `layer` even then. `tower` is the kind that the files may hold, or NULL. */
bool names_identify(const char *name, const model_family *family, const tower_family *tower,
                    bool in_folder, tensor_identity *out);
/* The same for a tensor of the MTP head, whose layer becomes layer 0; in GGUF it is `block`. Any
 * other tensor is PART_UNUSED. */
bool names_identify_mtp(const char *name, const model_family *family, int block, bool in_folder,
                        tensor_identity *out);

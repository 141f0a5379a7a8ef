/* The names of a vision tower's tensors, as mmproj files, transformers and MLX spell them. */
#pragma once

#include "checkpoint/tower/tower_config.h"

/* How a tensor is treated at load. For an ordinary matrix, this gives the width of its input. */
typedef enum {
    TOWER_OF_HIDDEN,
    TOWER_OF_INNER,
    TOWER_OF_MERGED,       /* four times hidden */
    TOWER_OF_MERGED_INNER, /* four times feed_forward */
    TOWER_OF_ADAPTER,
    TOWER_ROTATED, /* a layer's queries or keys */
    TOWER_QKV,
    TOWER_PATCH,
    TOWER_UNUSED,
} tower_part;

typedef struct {
    char name[64]; /* such as "blk.0.attn_q.weight" */
    tower_part part;
} tower_identity;

/* In a folder: whether the tensor belongs to a tower, not to the text model. */
bool tower_owns(const char *name);
/* False if the family has no such tensor. */
bool tower_identify(const char *name, const tower_config *config, bool in_folder,
                    tower_identity *out);

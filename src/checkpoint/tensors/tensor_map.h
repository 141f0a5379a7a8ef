/* The tensor map: renames, splits and joins the stored tensors into those that src/models binds. */
#pragma once

#include "checkpoint/config/config.h"
#include "checkpoint/tensors/quant_preset.h"
#include "checkpoint/tensors/tensor_transform.h"

typedef struct {
    tensor_identity identity;
    tensor_transform source;
    tensor weights;
    const stored_tensor *stored; /* the first piece, or NULL */
} tensor_map_entry;

/* Start from {0}. */
typedef struct {
    tensor_map_entry *entries; /* sorted by name */
    size_t count, capacity;
    const stored_tensor **pieces;
    bool has_mtp; /* the files hold an MTP head, which the map leaves out */
} tensor_map;

/* `wanted` is NULL to keep the stored types. `stored` must outlive the map. Errors name the
 * file. */
bool tensor_map_build(tensor_map *table, tensor_index *stored, const model_config *config,
                      const model_layout *layout, const quant_preset *wanted, bough_error *error);
/* Both give NULL if there is none. */
tensor_map_entry *tensor_map_entry_named(const tensor_map *table, const char *name);
const tensor *tensor_map_find(const tensor_map *table, const char *name);
void tensor_map_free(tensor_map *table);

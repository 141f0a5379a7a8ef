/* The table of a model's tensors: what the files store, renamed, split and joined into what
 * src/models binds. */
#pragma once

#include "checkpoint/config/config.h"
#include "checkpoint/tensors/quant_preset.h"
#include "checkpoint/tensors/tensor_transform.h"

typedef struct {
    tensor_identity identity;
    tensor_source source;
    tensor weights;
    const stored_tensor *stored; /* the first piece, or NULL */
} table_entry;

/* Start from {0}. */
typedef struct {
    table_entry *entries; /* sorted by name */
    size_t count, capacity;
    const stored_tensor **pieces;
    bool has_mtp; /* among the tensors that it leaves out */
} tensor_table;

/* `wanted` is NULL for "as stored". `stored` must outlive the table. Errors name the file. */
bool tensor_table_build(tensor_table *table, store *stored, const model_config *config,
                        const model_layout *layout, const mix *wanted, bough_error *error);
const tensor *tensor_table_find(const tensor_table *table, const char *name);
void tensor_table_free(tensor_table *table);

/* What stands behind the public bough_embedder. */
#pragma once

#include "engine/loaded.h"

/* Rows as the file has them. */
typedef struct {
    weight_type type;
    uint8_t *data;
} host_table;

struct bough_embedder {
    bough_embedder_info info;
    checkpoint *files;
    pooling_kind pooling;
    tokenizer *vocabulary;
    host_table tokens, types, positions;
    encoder network;
    uint64_t budget_bytes;
    bough_model *beside;  /* whose engine runs its jobs; */
    encodings own_queue;  /* without one, its callers run them from here */
};

/* An input_writer for a job of whole texts. */
typedef struct {
    const bough_embedder *owner;
    const bough_token *tokens; /* for each row */
    const row_range *texts;    /* likewise */
} text_rows;

input_writer embedder_write_rows;

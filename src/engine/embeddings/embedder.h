/* What stands behind the public bough_embedder. */
#pragma once

#include "engine/load/model.h"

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
    bough_model *beside;     /* whose engine runs its jobs; */
    encoder_queue own_queue; /* without one, its callers run them from here */
};

/* An input_writer for a job of whole texts. */
typedef struct {
    const bough_embedder *owner;
    const bough_token *tokens; /* for each row */
    const row_range *texts;    /* likewise */
} text_rows;

input_writer embedder_write_rows;

/* The two halves of bough_embed, for a caller whose texts do not last until the vectors are made.
 */
typedef struct {
    token_list all; /* of the inputs, one after another */
    size_t *starts; /* of each input, and of the end */
} input_tokens;

/* Start `out` from {0}, and free it on failure too. */
bool embed_tokenize(const bough_embedder *self, const bough_embed_options *options,
                    input_tokens *out, bough_error *error);
bool embed_run(bough_embedder *self, const bough_embed_options *options, const input_tokens *tokens,
               float *vectors, bough_error *error);
void input_tokens_free(input_tokens *tokens);

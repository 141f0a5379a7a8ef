/* The struct behind the public bough_embedder. */
#pragma once

#include "engine/load/model.h"

/* An embedding table in the host's memory, in the file's own weight type. */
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
    bough_model *beside;     /* the model whose engine runs its jobs, or NULL */
    encoder_queue own_queue; /* without such a model, callers run the jobs from this queue */
};

/* An input_writer for a job of whole texts. */
typedef struct {
    const bough_embedder *owner;
    const bough_token *tokens; /* for each row */
    const row_range *texts;    /* for each row, the range of its text */
} text_rows;

input_writer embedder_write_rows;

/* embed_tokenize and embed_run are the two halves of bough_embed. They let a caller free its texts
 * before the vectors are computed. */
typedef struct {
    token_list all; /* the inputs' tokens, one input after another */
    size_t *starts; /* where each input starts in `all`, and then its count */
} input_tokens;

/* Start `out` from {0}, and free it on failure too. */
bool embed_tokenize(const bough_embedder *self, const bough_embed_options *options,
                    input_tokens *out, bough_error *error);
bool embed_run(bough_embedder *self, const bough_embed_options *options, const input_tokens *tokens,
               float *vectors, bough_error *error);
void input_tokens_free(input_tokens *tokens);

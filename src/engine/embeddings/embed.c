/* Implements bough_embed. It tokenises the inputs, packs as many whole texts into each encoder job
 * as fit, and pools each text's rows into a vector. */
#include "engine/embeddings/embedder.h"

#include "base/memory.h"

#include <math.h>

/* A text this short consists mostly of special tokens. Their rows have outliers, which leave too
 * little precision for the other values when inputs are quantised to 8 bits. Such texts go in a
 * `careful` job. */
enum { SHORT_TEXT = 8 };

/* ---- Tokens ---- */

static bool add_given_tokens(const bough_embedder *self, const bough_embed_input *input,
                             token_list *all, bough_error *error) {
    int vocabulary = self->info.vocabulary;
    if (!GROW(all->items, all->capacity, all->count + input->token_count, error)) return false;
    for (size_t i = 0; i < input->token_count; i++) {
        bough_token token = input->tokens[i];
        if (token < 0 || token >= vocabulary)
            return FAIL(error, BOUGH_INVALID,
                        "it has token %d, but this model's ids run from 0 to %d", token,
                        vocabulary - 1);
        all->items[all->count++] = token;
    }
    return true;
}

static bool add_input(const bough_embedder *self, const bough_embed_input *input, token_list *all,
                      bough_error *error) {
    if (!input->text == !input->tokens)
        return FAIL(error, BOUGH_INVALID, "it needs either text or tokens");
    if (input->tokens) return add_given_tokens(self, input, all, error);
    return tokenizer_encode(self->vocabulary, (slice){input->text, input->length}, NULL,
                            BOUGH_ADD_SPECIAL | BOUGH_PARSE_SPECIAL, all, error);
}

/* Fits the last input, which begins at `start`, into the context. Truncation keeps a final special
 * token. */
static bool fit_context(const bough_embedder *self, token_list *all, size_t start, bool truncate,
                        bough_error *error) {
    size_t count = all->count - start, context = (size_t)self->info.context;
    if (!count) return FAIL(error, BOUGH_INVALID, "it has no tokens");
    if (count <= context) return true;
    if (!truncate)
        return FAIL(error, BOUGH_TOO_LONG,
                    "it has %zu tokens, but this model takes at most %zu; split it, or set "
                    "'truncate' to true",
                    count, context);
    bough_token last = all->items[all->count - 1];
    all->count = start + context;
    if (tokenizer_is_control(self->vocabulary, last)) all->items[all->count - 1] = last;
    return true;
}

bool embed_tokenize(const bough_embedder *self, const bough_embed_options *options,
                    input_tokens *out, bough_error *error) {
    out->starts = NEW_ARRAY(size_t, options->input_count + 1, error);
    if (!out->starts) return false;
    for (size_t i = 0; i < options->input_count; i++) {
        if (!add_input(self, &options->inputs[i], &out->all, error) ||
            !fit_context(self, &out->all, out->starts[i], options->truncate, error))
            return FAIL_IN(error, "input[%zu]", i);
        out->starts[i + 1] = out->all.count;
    }
    return true;
}

void input_tokens_free(input_tokens *tokens) {
    free(tokens->all.items);
    free(tokens->starts);
}

/* ---- Vectors ---- */

typedef struct {
    bough_embedder *self;
    const bough_embed_options *options;
    const input_tokens *inputs;
    int width; /* of a vector */
    float *vectors;

    /* The job that is being filled. Each array has one entry for each of its rows. */
    encoder_job job;
    bough_token *tokens;
    row_range *texts;
    float *rows;
    size_t members[MAX_BATCH_ROWS], member_count; /* the inputs in the job */
} embedding_call;

static void pool_rows(const embedding_call *call, row_range text, float *restrict out) {
    pooling_kind kind = call->self->pooling;
    int width = call->width;
    size_t stride = (size_t)call->self->info.dimensions;
    if (kind == POOLING_FIRST) text.to = text.from + 1;
    if (kind == POOLING_LAST) text.from = text.to - 1;
    memcpy(out, call->rows + text.from * stride, (size_t)width * sizeof *out);
    for (int r = text.from + 1; r < text.to; r++) {
        const float *row = call->rows + r * stride;
        for (int i = 0; i < width; i++)
            out[i] = kind == POOLING_MAX ? MAX(out[i], row[i]) : out[i] + row[i];
    }
    for (int i = 0; kind == POOLING_MEAN && i < width; i++) out[i] /= (float)(text.to - text.from);
}

static bool make_vector(const embedding_call *call, row_range text, float *out,
                        bough_error *error) {
    pool_rows(call, text, out);
    double squares = 0;
    for (int i = 0; i < call->width; i++) squares += (double)out[i] * out[i];
    if (!isfinite(squares))
        return FAIL(error, BOUGH_IO,
                    "the embedding is not finite: the model's weights are corrupt");
    double length = call->options->unnormalized || squares == 0 ? 1 : sqrt(squares);
    for (int i = 0; i < call->width; i++) out[i] = (float)(out[i] / length);
    return true;
}

/* ---- Jobs. A call queues one at a time, so that other callers get their turns. ---- */

static bool check_wanted(const bough_embed_options *options, bough_error *error) {
    return !options->cancelled || !options->cancelled(options->user_data) ||
           FAIL(error, BOUGH_CANCELLED, "the embedding was cancelled");
}

static bool run_job(const embedding_call *call, bough_error *error) {
    bough_model *beside = call->self->beside;
    encoder_queue *queue = beside ? &beside->encoders.queue : &call->self->own_queue;
    text_rows rows = {call->self, call->tokens, call->texts};
    encoding job = {&call->self->network, call->job, embedder_write_rows, &rows, call->rows};
    encoder_queue_add(queue, &job);
    bool ended = false;
    while (!ended && check_wanted(call->options, error))
        ended =
            (beside ? encoder_queue_await : encoder_queue_help)(queue, &job, LONE_SLICE_SECONDS);
    encoder_queue_drop(queue, &job);
    if (ended && job.error.status) *error = job.error;
    return ended && !job.error.status;
}

/* Runs the job, if it has rows, and empties it. */
static bool flush(embedding_call *call, bough_error *error) {
    bool ok = !call->job.rows || run_job(call, error);
    for (size_t i = 0, row = 0; ok && i < call->member_count;
         i++, row = (size_t)call->texts[row].to)
        ok = make_vector(call, call->texts[row], call->vectors + call->members[i] * call->width,
                         error);
    call->job.rows = 0;
    call->member_count = 0;
    return ok;
}

static bool embed_kind(embedding_call *call, bool short_texts, bough_error *error) {
    const input_tokens *inputs = call->inputs;
    encoder_job *job = &call->job;
    job->careful = short_texts;
    for (size_t i = 0; i < call->options->input_count; i++) {
        int length = (int)(inputs->starts[i + 1] - inputs->starts[i]);
        if ((length <= SHORT_TEXT) != short_texts) continue;
        if (job->rows + length > (short_texts ? MAX_CAREFUL_ROWS : MAX_BATCH_ROWS) &&
            !flush(call, error))
            return false;
        row_range text = {job->rows, job->rows + length};
        for (; job->rows < text.to; job->rows++) {
            call->tokens[job->rows] = inputs->all.items[inputs->starts[i] + job->rows - text.from];
            call->texts[job->rows] = text;
        }
        call->members[call->member_count++] = i;
    }
    return flush(call, error);
}

bool embed_run(bough_embedder *self, const bough_embed_options *options, const input_tokens *tokens,
               float *vectors, bough_error *error) {
    size_t most = MIN((size_t)self->network.steps.encoder.most_rows, tokens->all.count);
    embedding_call call = {self, options, tokens,
                           options->dimensions ? options->dimensions : self->info.dimensions};
    call.vectors = vectors;
    call.tokens = NEW_ARRAY(bough_token, most, error);
    call.job.views[0] = call.texts = NEW_ARRAY(row_range, most, error);
    call.rows = NEW_ARRAY(float, most *(size_t)self->info.dimensions, error);
    bool ok = call.tokens && call.texts && call.rows && embed_kind(&call, true, error) &&
              embed_kind(&call, false, error);
    free(call.tokens);
    free(call.texts);
    free(call.rows);
    return ok;
}

static bool check_options(const bough_embedder *self, const bough_embed_options *options,
                          bough_error *error) {
    if (options->input_count && !options->inputs)
        return FAIL(error, BOUGH_INVALID, "the inputs are missing");
    if (options->dimensions < 0 || options->dimensions > self->info.dimensions)
        return FAIL(error, BOUGH_INVALID, "dimensions must be from 1 to %d, not %d",
                    self->info.dimensions, options->dimensions);
    return !self->beside || atomic_load(&self->beside->has_engine) ||
           FAIL(error, BOUGH_INVALID,
                "an embedder beside a model needs that model's engine to be running");
}

bool bough_embed(bough_embedder *embedder, const bough_embed_options *options, float *vectors,
                 size_t *token_count, bough_error *error) {
    input_tokens tokens = {0};
    bool ok = CHECK_OPTIONS(options, error) && check_options(embedder, options, error) &&
              embed_tokenize(embedder, options, &tokens, error) &&
              embed_run(embedder, options, &tokens, vectors, error);
    if (ok && token_count) *token_count = tokens.all.count;
    input_tokens_free(&tokens);
    return ok;
}

/* bough_embed: inputs to tokens, as many whole texts to a job as fit, and their rows to vectors. */
#include "engine/embedder.h"

#include "base/memory.h"
#include "base/sized.h"

#include <math.h>

typedef struct {
    bough_embedder *self;
    const bough_embed_options *options;
    token_list tokens; /* of all inputs, one after another */
    size_t *starts;    /* in `tokens`, of each input and of the end */
    /* For one job. */
    row_range *texts;
    float *rows;
} embedding_call;

/* ---- Tokens ---- */

static bool add_given_tokens(embedding_call *call, const bough_embed_input *input,
                             bough_error *error) {
    token_list *all = &call->tokens;
    int vocabulary = call->self->info.vocabulary;
    if (!GROW(all->items, all->capacity, all->count + input->token_count, error)) return false;
    for (size_t i = 0; i < input->token_count; i++) {
        bough_token token = input->tokens[i];
        if (token < 0 || token >= vocabulary)
            return FAIL(error, BOUGH_INVALID, "it has token %d, but this model's ids run from 0 to %d",
                        token, vocabulary - 1);
        all->items[all->count++] = token;
    }
    return true;
}

/* A truncated input keeps the marker that ends it. */
static bool fit_context(embedding_call *call, size_t start, bough_error *error) {
    token_list *all = &call->tokens;
    size_t count = all->count - start, context = (size_t)call->self->info.context;
    if (!count) return FAIL(error, BOUGH_INVALID, "it has no tokens");
    if (count <= context) return true;
    if (!call->options->truncate)
        return FAIL(error, BOUGH_TOO_LONG,
                    "it has %zu tokens, but this model takes at most %zu; split it, or set "
                    "'truncate' to true",
                    count, context);
    bough_token last = all->items[all->count - 1];
    all->count = start + context;
    if (tokenizer_is_control(call->self->vocabulary, last)) all->items[all->count - 1] = last;
    return true;
}

static bool add_input(embedding_call *call, const bough_embed_input *input, bough_error *error) {
    size_t start = call->tokens.count;
    if (!CHECK_RESERVED(*input, "bough_embed_input", error)) return false;
    if (!input->text == !input->tokens)
        return FAIL(error, BOUGH_INVALID, "it needs either text or tokens");
    bool ok = input->tokens ? add_given_tokens(call, input, error)
                            : tokenizer_encode(call->self->vocabulary, (slice){input->text, input->length},
                                               NULL, BOUGH_ADD_SPECIAL | BOUGH_PARSE_SPECIAL,
                                               &call->tokens, error);
    return ok && fit_context(call, start, error);
}

static bool check_wanted(const bough_embed_options *options, bough_error *error) {
    return !options->cancelled || !options->cancelled(options->context) ||
           FAIL(error, BOUGH_CANCELLED, "the embedding was cancelled");
}

static bool read_inputs(embedding_call *call, bough_error *error) {
    const bough_embed_options *options = call->options;
    call->starts = NEW_ARRAY(size_t, options->input_count + 1, error);
    if (!call->starts) return false;
    for (size_t i = 0; i < options->input_count; i++) {
        if (!add_input(call, &options->inputs[i], error)) return FAIL_IN(error, "input[%zu]", i);
        call->starts[i + 1] = call->tokens.count;
    }
    return true;
}

/* ---- Vectors ---- */

static int vector_width(const embedding_call *call) {
    return call->options->dimensions ? call->options->dimensions : call->self->info.dimensions;
}

static void pool_rows(const embedding_call *call, row_range text, float *restrict out) {
    pooling_kind kind = call->self->pooling;
    int width = vector_width(call);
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

static bool make_vector(const embedding_call *call, row_range text, float *out, bough_error *error) {
    int width = vector_width(call);
    pool_rows(call, text, out);
    double squares = 0;
    for (int i = 0; i < width; i++) squares += (double)out[i] * out[i];
    if (!isfinite(squares))
        return FAIL(error, BOUGH_IO, "the embedding is not finite: the model's weights are corrupt");
    double length = call->options->unnormalized || squares == 0 ? 1 : sqrt(squares);
    for (int i = 0; i < width; i++) out[i] = (float)(out[i] / length);
    return true;
}

/* ---- Jobs ---- */

static bool run_job(const embedding_call *call, encoding *job, bough_error *error) {
    bough_model *beside = call->self->beside;
    encodings *queue = beside ? &beside->encodings : &call->self->own_queue;
    encodings_add(queue, job);
    bool ended = false;
    while (!ended && check_wanted(call->options, error))
        ended = (beside ? encodings_await : encodings_help)(queue, job, LONE_SLICE_SECONDS);
    encodings_drop(queue, job);
    if (ended && job->error.status) *error = job->error;
    return ended && !job->error.status;
}

/* Inputs [first, end) as one job. */
static bool embed_together(const embedding_call *call, size_t first, size_t end, float *vectors,
                           bough_error *error) {
    size_t base = call->starts[first];
    for (size_t i = first; i < end; i++) {
        row_range text = {(int32_t)(call->starts[i] - base), (int32_t)(call->starts[i + 1] - base)};
        for (int row = text.from; row < text.to; row++) call->texts[row] = text;
    }
    text_rows rows = {call->self, call->tokens.items + base, call->texts};
    encoding job = {&call->self->network, {(int)(call->starts[end] - base), {call->texts}},
                    embedder_write_rows, &rows, call->rows};
    bool ok = run_job(call, &job, error);
    for (size_t i = first; ok && i < end; i++)
        ok = make_vector(call, call->texts[call->starts[i] - base], vectors + i * vector_width(call), error);
    return ok;
}

/* One job at a time, so that other callers' jobs come in between. */
static bool embed_all(embedding_call *call, float *vectors, bough_error *error) {
    size_t most = MIN((size_t)call->self->network.steps.encoder.most_rows, call->tokens.count);
    size_t count = call->options->input_count;
    call->texts = NEW_ARRAY(row_range, most, error);
    call->rows = NEW_ARRAY(float, most * (size_t)call->self->info.dimensions, error);
    bool ok = call->texts && call->rows;
    for (size_t first = 0, end; ok && first < count; first = end) {
        end = first + 1;
        while (end < count && call->starts[end + 1] - call->starts[first] <= MAX_BATCH_ROWS) end++;
        ok = embed_together(call, first, end, vectors, error);
    }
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
           FAIL(error, BOUGH_INVALID, "an embedder beside a model needs that model's engine to be running");
}

bool bough_embed_sized(bough_embedder *embedder, const bough_embed_options *options, size_t size,
                       float *vectors, size_t *token_count, bough_error *error) {
    bough_embed_options own;
    embedding_call call = {embedder, &own};
    bool ok = sized_read(&own, sizeof own, options, size, error) &&
              check_options(embedder, &own, error) && read_inputs(&call, error) &&
              embed_all(&call, vectors, error);
    if (ok && token_count) *token_count = call.tokens.count;
    free(call.tokens.items);
    free(call.starts);
    free(call.texts);
    free(call.rows);
    return ok;
}

#include "bench/perplexity.h"

#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/kv_cache/pages.h"
#include "engine/memory/memory_plan.h"
#include "engine/sampling/scores.h"

#include <math.h>

enum { LOGIT_ROWS = 64 }; /* rows per pass, since one row's logits can take a megabyte */

/* ---- Running means ---- */

typedef struct {
    double count, mean, squares; /* `squares` sums the squared deviations from the mean */
} tally;

static void tally_add(tally *sum, double value) {
    double distance = value - sum->mean;
    sum->mean += distance / ++sum->count;
    sum->squares += distance * (value - sum->mean);
}

static estimate mean_of(tally sum) {
    return (estimate){sum.mean, sqrt(sum.squares / sum.count / (sum.count - 1))};
}

static estimate exp_of(estimate loss) {
    return (estimate){exp(loss.value), exp(loss.value) * loss.error};
}

/* ---- Scoring chunks with one model ---- */

typedef struct {
    bough_model *model;
    page_pool pool;
    int32_t *pages;
    const float *logits; /* the last pass's rows that are still to be scored */
    scores row;          /* the row that was scored last */
    double log_total;    /* the log-sum-exp of `row` */
    tally loss;
} scorer;

static bool scorer_open(scorer *self, bough_model *model, int chunk, bough_error *error) {
    INVARIANT(!atomic_load(&model->has_engine));
    self->model = model;
    const bough_engine_options wanted = {chunk, 1};
    const kv_cache_config config = model_kv_cache_config(model);
    memory_plan fitting;
    int count = pages_needed(chunk);
    if (!memory_plan_make(&fitting, model, &wanted, machine_free_memory(), error) ||
        !pages_open(&self->pool, &config, count, 1, error))
        return false;
    self->pages = NEW_ARRAY(int32_t, (size_t)count, error);
    for (int i = 0; self->pages && i < count; i++) self->pages[i] = pages_take(&self->pool);
    return self->pages && scores_open(&self->row, model->info.vocabulary, error);
}

static void scorer_close(scorer *self) {
    scores_close(&self->row);
    free(self->pages);
    pages_close(&self->pool);
}

/* Runs positions [first, first + count) of a chunk. */
static bool scorer_run(scorer *self, const bough_token *chunk, int first, int count,
                       bool wants_logits, bough_error *error) {
    batch_row rows[MAX_BATCH_ROWS];
    for (int i = 0; i < count; i++) rows[i] = (batch_row){chunk[first + i], 0, i - 1, wants_logits};
    batch work = {rows, count, &(batch_sequence){first, self->pages, 0, .settled = true}, 1};
    backend *device = self->model->device;
    self->logits = device->run(device, &work, error);
    if (self->logits) device->commit(device, &work, count - 1);
    return self->logits != NULL;
}

static bool scorer_score(scorer *self, bough_token actual, bough_error *error) {
    if (!scores_load(&self->row, self->logits, error)) return false;
    self->logits += self->row.count;
    self->log_total = scores_log_total(&self->row);
    tally_add(&self->loss, self->log_total - self->row.values[actual]);
    return true;
}

/* ---- The model beside its reference ---- */

typedef struct {
    scorer model, reference;
    int chunk;
    tally divergence, agreement;
} trial;

static double divergence(const scorer *reference, const scorer *model) {
    const float *expected = reference->row.values, *actual = model->row.values;
    double sum = 0;
    for (int i = 0; i < model->row.count; i++) {
        double log_p = expected[i] - reference->log_total, log_q = actual[i] - model->log_total;
        sum += expf((float)log_p) * (log_p - log_q);
    }
    return sum;
}

static bool score_row(trial *run, bough_token actual, bough_error *error) {
    if (!scorer_score(&run->model, actual, error)) return false;
    if (!run->reference.model) return true;
    if (!scorer_score(&run->reference, actual, error)) return FAIL_IN(error, "reference");
    tally_add(&run->divergence, divergence(&run->reference, &run->model));
    tally_add(&run->agreement,
              scores_best(&run->model.row).token == scores_best(&run->reference.row).token);
    return true;
}

static bool score_chunk(trial *run, const bough_token *tokens, bough_error *error) {
    int half = run->chunk / 2, end = run->chunk - 1; /* nothing follows the last token */
    for (int first = 0, count; first < end; first += count) {
        bool scored = first >= half;
        count = scored ? MIN(LOGIT_ROWS, end - first) : MIN(MAX_BATCH_ROWS, half - first);
        if (!scorer_run(&run->model, tokens, first, count, scored, error)) return false;
        if (run->reference.model &&
            !scorer_run(&run->reference, tokens, first, count, scored, error))
            return FAIL_IN(error, "reference");
        for (int i = 0; scored && i < count; i++)
            if (!score_row(run, tokens[first + i + 1], error)) return false;
    }
    return true;
}

/* Formats spell control tokens and padding differently, so only ordinary tokens must agree. */
static slice ordinary_piece(const bough_model *model, bough_token token) {
    slice piece = tokenizer_piece(model->vocabulary, token);
    return piece.length && !tokenizer_is_control(model->vocabulary, token) ? piece : slice_of("");
}

static bool check_vocabularies(const bough_model *model, const bough_model *reference,
                               bough_error *error) {
    if (model->info.vocabulary != reference->info.vocabulary)
        return FAIL(error, BOUGH_INVALID,
                    "the vocabularies differ: the model has %d tokens and the reference %d",
                    model->info.vocabulary, reference->info.vocabulary);
    for (bough_token token = 0; token < model->info.vocabulary; token++) {
        slice ours = ordinary_piece(model, token), theirs = ordinary_piece(reference, token);
        if (ours.length && theirs.length && !slice_equal(ours, theirs))
            return FAIL(error, BOUGH_INVALID,
                        "the vocabularies differ: token %d is not the same text in the model and "
                        "the reference",
                        token);
    }
    return true;
}

static bool trial_open(trial *run, const perplexity_options *options, bough_error *error) {
    bough_model *model = options->model, *reference = options->reference;
    int context = MIN(model->info.context, (reference ? reference : model)->info.context);
    run->chunk = options->chunk ? options->chunk : MIN(PERPLEXITY_CHUNK, context);
    if (run->chunk < PERPLEXITY_MIN_CHUNK)
        return FAIL(error, BOUGH_INVALID, "a chunk needs at least %d tokens, not %d",
                    PERPLEXITY_MIN_CHUNK, run->chunk);
    if (!scorer_open(&run->model, model, run->chunk, error)) return false;
    if (!reference) return true;
    return check_vocabularies(model, reference, error) &&
           (scorer_open(&run->reference, reference, run->chunk, error) ||
            FAIL_IN(error, "reference"));
}

static bool cut_into_chunks(const tokenizer *vocabulary, slice text, size_t chunk,
                            token_list *tokens, bough_error *error) {
    if (!tokenizer_encode(vocabulary, text, NULL, BOUGH_ADD_SPECIAL, tokens, error)) return false;
    if (tokens->count < chunk)
        return FAIL(error, BOUGH_INVALID,
                    "the text has %zu tokens, too few for one chunk of %zu; give a longer text or "
                    "a smaller context",
                    tokens->count, chunk);
    /* Control tokens are not read from the text, so a leading BOS is one that the model adds. */
    bough_token bos = tokenizer_role(vocabulary, ROLE_BOS);
    if (tokens->items[0] == bos)
        for (size_t at = chunk; at < tokens->count; at += chunk) tokens->items[at] = bos;
    return true;
}

static perplexity_result summarise(const trial *run, size_t chunks) {
    perplexity_result result = {run->chunk, chunks, (size_t)run->model.loss.count,
                                exp_of(mean_of(run->model.loss))};
    if (run->reference.model) {
        result.reference_perplexity = exp_of(mean_of(run->reference.loss));
        result.divergence = mean_of(run->divergence);
        result.agreement = mean_of(run->agreement);
    }
    return result;
}

bool perplexity_measure(const perplexity_options *options, slice text, perplexity_result *out,
                        bough_error *error) {
    trial run = {0};
    token_list tokens = {0};
    bool ok = trial_open(&run, options, error) &&
              cut_into_chunks(options->model->vocabulary, text, (size_t)run.chunk, &tokens, error);
    size_t chunks = ok ? tokens.count / (size_t)run.chunk : 0;
    for (size_t i = 0; ok && i < chunks; i++) {
        ok = score_chunk(&run, tokens.items + i * (size_t)run.chunk, error);
        if (ok && options->progress) options->progress(i + 1, chunks);
    }
    if (ok) *out = summarise(&run, chunks);
    free(tokens.items);
    scorer_close(&run.reference);
    scorer_close(&run.model);
    return ok;
}

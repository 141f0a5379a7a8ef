#include "engine/sampling/sampler.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/path.h"

#include <float.h>
#include <math.h>

static const float GREEDY_BELOW = 1e-6F;
enum { TRIES_BEFORE_MASK = 8, FEW_LIKELIEST = 128, MANY_LIKELIEST = 2048 };

bool sampler_open(sampler *picker, int vocabulary, const token_list *unused,
                  const token_list *stops, bough_error *error) {
    *picker = (sampler){
        .unused = unused,
        .stops = stops,
        .ranked = NEW_ARRAY(scored_token, (size_t)MAX(vocabulary, MANY_LIKELIEST), error),
        .counts = NEW_ARRAY(int, (size_t)vocabulary, error),
        .allowed = NEW_ARRAY(uint8_t, (size_t)ROUND_UP(vocabulary, SCORE_BLOCK), error),
    };
    return picker->ranked && picker->counts && picker->allowed &&
           scores_open(&picker->row, vocabulary, error);
}

void sampler_close(sampler *picker) {
    scores_close(&picker->row);
    free(picker->ranked);
    free(picker->counts);
    free(picker->allowed);
    *picker = (sampler){0};
}

/* ---- Changes to single logits ---- */

static void rule_out(scores *row, const token_list *tokens) {
    for (size_t i = 0; i < tokens->count; i++) scores_set(row, tokens->items[i], -INFINITY);
}

static void adjust(scores *row, bough_token token, float value) {
    scores_set(row, token, MIN(value, FLT_MAX));
}

static void add_biases(scores *row, const bough_sampling *settings) {
    for (size_t i = 0; i < settings->logit_bias_count; i++) {
        bough_logit_bias entry = settings->logit_bias[i];
        adjust(row, entry.token, row->values[entry.token] + entry.bias);
    }
}

typedef struct {
    float repeat, presence, frequency;
} penalties;

/* Penalises each token of path[first, end) once. */
static void penalise(sampler *picker, const bough_token *path, int first, int end, penalties by) {
    if (by.repeat == 1 && by.presence == 0 && by.frequency == 0) return;
    for (int i = first; i < end; i++)
        if (path[i] != IMAGE_ROW) picker->counts[path[i]]++;
    for (int i = first; i < end; i++) {
        int count = path[i] == IMAGE_ROW ? 0 : picker->counts[path[i]];
        if (!count) continue;
        picker->counts[path[i]] = 0;
        float value = picker->row.values[path[i]];
        value = value < 0 ? value * by.repeat : value / by.repeat;
        adjust(&picker->row, path[i], value - (by.presence + (float)count * by.frequency));
    }
}

/* Where the path's last `count` tokens start; an image's rows are not counted. */
static int window_start(const bough_token *path, int length, int count) {
    int first = count < 0 ? 0 : length;
    while (first > 0 && count > 0) count -= path[--first] != IMAGE_ROW;
    return first;
}

/* A token that the request itself names as a stop may still end the reply. */
static void rule_out_ends(sampler *picker, const bough_request_options *options) {
    for (size_t i = 0; i < picker->stops->count; i++) {
        bough_token end = picker->stops->items[i];
        size_t at = 0;
        while (at < options->stop_token_count && options->stop_tokens[at] != end) at++;
        if (at == options->stop_token_count) scores_set(&picker->row, end, -INFINITY);
    }
}

static void apply_settings(sampler *picker, const bough_request_options *options,
                           const bough_token *path, int length) {
    const bough_sampling *settings = &options->sampling;
    if (options->ignore_eos) rule_out_ends(picker, options);
    add_biases(&picker->row, settings);
    if (settings->repeat_penalty > 0)
        penalise(picker, path, window_start(path, length, settings->repeat_last_n), length,
                 (penalties){settings->repeat_penalty});
    penalise(picker, path, (int)options->prompt_count, length,
             (penalties){1, settings->presence_penalty, settings->frequency_penalty});
}

/* ---- Gumbel-max sampling: the highest score / temperature + noise, above a floor ---- */

/* Output number `index` of the SplitMix64 generator that starts at `state`. */
static uint64_t split_mix(uint64_t state, uint64_t index) {
    uint64_t bits = state + (index + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
}

/* Strictly between 0 and 1. */
static double uniform(uint64_t bits) { return ((double)(int64_t)(bits >> 12) + 0.5) * 0x1p-52; }
static double exponential(uint64_t bits) { return -log1p(-uniform(bits)); }

/* A token's Gumbel noise is -log(wait), where the waits are independent exponential variables. They
 * are drawn a block at a time: first the block's shortest wait, then which token has it, then how
 * much longer each other token waits, which is exponential again. A single number therefore bounds
 * the noise of a whole block. */
static uint64_t block_key(uint64_t key, int block) { return split_mix(key, (uint64_t)block); }

static double gumbel(uint64_t key, bough_token token) {
    uint64_t bits = block_key(key, token / SCORE_BLOCK), place = (uint64_t)token % SCORE_BLOCK;
    double wait = exponential(bits) / SCORE_BLOCK;
    if (place != bits % SCORE_BLOCK) wait += exponential(split_mix(bits, place));
    return -log(wait);
}

static uint64_t position_key(uint64_t seed, int position) {
    return split_mix(split_mix(seed, 0), (uint64_t)position);
}

double sampler_noise(uint64_t seed, int position, bough_token token) {
    return gumbel(position_key(seed, position), token);
}

typedef struct {
    const scores *row;
    scored_token best;
    float temperature;
    uint64_t key; /* of the seed and the position */
} gumbel_max;

static double scaled(const gumbel_max *field, float value) {
    return ((double)value - field->best.value) / field->temperature;
}

static bough_token run_gumbel_max(const gumbel_max *field, float floor) {
    const scores *row = field->row;
    bough_token winner = field->best.token;
    double record = gumbel(field->key, winner);
    for (int block = 0; block < row->blocks; block++) {
        if (row->peaks[block] < floor) continue;
        /* An exponential is never below the uniform that it is made from. */
        double least_wait = uniform(block_key(field->key, block)) / SCORE_BLOCK;
        double hopeless = record + log(least_wait);
        if (scaled(field, row->peaks[block]) < hopeless) continue;
        for (bough_token token = block * SCORE_BLOCK; token < (block + 1) * SCORE_BLOCK; token++) {
            double score = scaled(field, row->values[token]);
            if (row->values[token] < floor || score < hopeless) continue;
            double result = score + gumbel(field->key, token);
            if (result <= record) continue;
            record = result;
            winner = token;
        }
    }
    return winner;
}

/* The score whose probability is `ratio` times the best one's. */
static float floor_at(const gumbel_max *field, double ratio) {
    return (float)(field->best.value + field->temperature * log(ratio));
}

static double mass_from(const gumbel_max *field, float floor) {
    return scores_mass(field->row, field->best.value, field->temperature, floor);
}

/* Top-p without sorting. The winner among a set of tokens is also the winner of any subset that
 * contains it. So test whether the winner lies in the nucleus, and if not, repeat among the tokens
 * that score above it. */
static bough_token gumbel_max_in_nucleus(const gumbel_max *field, float top_p, float top_k_floor,
                                         float floor) {
    /* The likely tokens' mass is a cheap lower bound on the total, and settles most tests. */
    double likely = mass_from(field, fmaxf(top_k_floor, floor_at(field, 1e-3))), total = 0;
    for (;;) {
        bough_token winner = run_gumbel_max(field, floor);
        float value = field->row->values[winner];
        if (value == field->best.value) return winner;
        floor = nextafterf(value, INFINITY);
        double above = mass_from(field, floor);
        if (above < top_p * likely) return winner;
        if (total == 0) total = mass_from(field, top_k_floor);
        if (above < top_p * total) return winner;
    }
}

static bough_token draw(sampler *picker, const bough_sampling *settings, scored_token best,
                        int position) {
    const scores *row = &picker->row;
    gumbel_max field = {row, best, settings->temperature, position_key(settings->seed, position)};
    float top_k_floor = -FLT_MAX;
    if (settings->top_k > 0 && settings->top_k < row->count)
        top_k_floor = picker->ranked[scores_top(row, settings->top_k, picker->ranked) - 1].value;
    float floor = fmaxf(top_k_floor, floor_at(&field, settings->min_p));
    if (settings->top_p >= 1) return run_gumbel_max(&field, floor);
    return gumbel_max_in_nucleus(&field, settings->top_p, top_k_floor, floor);
}

/* ---- Grammar constraints. Each short cut gives the same token as masking the row first ---- */

static void mask(sampler *picker, token_constraint *constraint) {
    constraint_mask(constraint, picker->allowed);
    scores_keep(&picker->row, picker->allowed);
}

/* Rules out tokens that the grammar rejects until the best one is allowed. After a few tries it
 * masks the whole row instead, and then returns true. */
static bool settle_best(sampler *picker, token_constraint *constraint) {
    for (int tries = 0; tries < TRIES_BEFORE_MASK; tries++) {
        scored_token best = scores_best(&picker->row);
        if (best.value == -INFINITY || constraint_allows(constraint, best.token)) return false;
        scores_set(&picker->row, best.token, -INFINITY);
    }
    mask(picker, constraint);
    return true;
}

/* Checks the `wanted` likeliest tokens against the grammar, rules out the rejected ones, and counts
 * the others in *allowed. Returns the score from which all remaining tokens are known to be
 * allowed. */
static float settle_likeliest(sampler *picker, token_constraint *constraint, int wanted,
                              int *allowed) {
    int count = scores_top(&picker->row, wanted, picker->ranked);
    float floor = count < wanted ? -FLT_MAX : nextafterf(picker->ranked[count - 1].value, INFINITY);
    *allowed = 0;
    for (int i = 0; i < count && picker->ranked[i].value >= floor; i++) {
        if (constraint_allows(constraint, picker->ranked[i].token))
            ++*allowed;
        else
            scores_set(&picker->row, picker->ranked[i].token, -INFINITY);
    }
    return floor;
}

/* Top-p when only the tokens from the score `settled` up have been checked against the grammar. The
 * allowed mass lies between theirs and that of all tokens. Returns -1 unless both bounds keep the
 * nucleus among the checked tokens and give the same winner. */
static bough_token gumbel_max_between_bounds(const gumbel_max *field,
                                             const bough_sampling *settings, float settled) {
    double known = mass_from(field, settled), least = settings->top_p * known;
    double most = settings->top_p * mass_from(field, -FLT_MAX);
    if (known < most) return -1;
    for (float floor = fmaxf(settled, floor_at(field, settings->min_p));;) {
        bough_token winner = run_gumbel_max(field, floor);
        float value = field->row->values[winner];
        floor = nextafterf(value, INFINITY);
        double above = mass_from(field, floor);
        if (value == field->best.value || above < least) return winner;
        if (above < most) return -1;
    }
}

/* Samples without computing the grammar's mask. Returns -1 if that would mean checking too many
 * tokens one by one. */
static bough_token draw_unmasked(sampler *picker, const bough_sampling *settings,
                                 token_constraint *constraint, scored_token best, int position) {
    gumbel_max field = {&picker->row, best, settings->temperature,
                        position_key(settings->seed, position)};
    /* No filter drops the best token, and the winner among all is the winner among fewer. */
    bough_token winner = run_gumbel_max(&field, fmaxf(-FLT_MAX, floor_at(&field, settings->min_p)));
    bool unfiltered = !settings->top_k && settings->top_p >= 1;
    if (winner == best.token || (unfiltered && constraint_allows(constraint, winner)))
        return winner;
    if (unfiltered || constraint_mask_is_quick(constraint)) return -1;
    int allowed;
    float settled = settle_likeliest(picker, constraint, FEW_LIKELIEST, &allowed);
    if (settings->top_k)
        return allowed >= settings->top_k ? draw(picker, settings, best, position) : -1;
    winner = gumbel_max_between_bounds(&field, settings, settled);
    /* With few allowed, the mask is cheap. */
    if (winner >= 0 || allowed < FEW_LIKELIEST / 8) return winner;
    return gumbel_max_between_bounds(
        &field, settings, settle_likeliest(picker, constraint, MANY_LIKELIEST, &allowed));
}

/* Returns -1 if every token is ruled out. `constraint` is NULL without a grammar. */
static bough_token choose(sampler *picker, const bough_sampling *settings,
                          token_constraint *constraint, int position) {
    bool masked = !constraint || settle_best(picker, constraint);
    scored_token best = scores_best(&picker->row);
    if (best.value == -INFINITY) return -1;
    if (settings->temperature < GREEDY_BELOW) return best.token;
    bough_token token = masked ? -1 : draw_unmasked(picker, settings, constraint, best, position);
    if (token >= 0) return token;
    if (!masked) mask(picker, constraint);
    return draw(picker, settings, best, position);
}

/* ---- A pick ---- */

/* Loads the row and lists its likeliest tokens. `log_total` may be NULL if none are wanted. */
static bool load_row(sampler *picker, const float *logits, int wanted, double *log_total,
                     sampled *out, bough_error *error) {
    if (!scores_load(&picker->row, logits, error)) return false;
    if (log_total) *log_total = scores_log_total(&picker->row);
    rule_out(&picker->row, picker->unused);
    out->top_count = log_total && wanted ? scores_top(&picker->row, wanted, picker->ranked) : 0;
    for (int i = 0; i < out->top_count; i++)
        out->top[i] =
            (bough_logprob){picker->ranked[i].token, (float)(picker->ranked[i].value - *log_total)};
    return true;
}

bool sampler_score(sampler *picker, const float *logits, bough_token token, int top_count,
                   sampled *out, bough_error *error) {
    double log_total;
    if (!load_row(picker, logits, top_count, &log_total, out, error)) return false;
    out->chosen = (bough_logprob){token, (float)(logits[token] - log_total)};
    return true;
}

bool sampler_pick(sampler *picker, const float *logits, const bough_request_options *options,
                  token_constraint *constraint, const bough_token *path, int length, sampled *out,
                  bough_error *error) {
    double log_total = 0;
    if (!load_row(picker, logits, options->top_logprobs, options->logprobs ? &log_total : NULL, out,
                  error))
        return false;
    apply_settings(picker, options, path, length);
    bool has_grammar = constraint && constraint->answer;
    bough_token token = constraint ? constraint_forced(constraint) : -1;
    if (token < 0)
        token = choose(picker, &options->sampling, has_grammar ? constraint : NULL, length);
    if (has_grammar && !constraint_check(constraint, error)) return false;
    if (token < 0)
        return FAIL(error, BOUGH_INVALID,
                    has_grammar ? "no token that may be picked fits the required format"
                                : "logit_bias or allowed_token_ids leaves no token to pick");
    out->chosen =
        (bough_logprob){token, options->logprobs ? (float)(logits[token] - log_total) : 0};
    return true;
}

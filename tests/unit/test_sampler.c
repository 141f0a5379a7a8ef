/* The sampler against its plain definition: sort everything, in double precision. */
#include "../random.h"
#include "check.h"

#include "base/numbers.h"
#include "engine/path.h"
#include "engine/sampling/sampler.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { SIZE = 1003, PATH = 48, PROMPT = 20 }; /* SIZE fills neither a block nor a vector */

static bough_token unused_ids[] = {70, 1000, 1001, 1002}, stop_ids[] = {2, 640};
static const token_list UNUSED = {unused_ids, COUNT_OF(unused_ids)};
static const token_list STOPS = {stop_ids, COUNT_OF(stop_ids)};
static const bough_sampling PLAIN = {.temperature = 1, .top_p = 1, .repeat_penalty = 1};

static sampler picker;
static float logits[SIZE];
static bough_token path[PATH];
static uint64_t dice = 1;

static int roll(int sides) { return random_below(&dice, sides); }
#define ANY(...) ((const float[]){__VA_ARGS__})[roll(COUNT_OF(((const float[]){__VA_ARGS__})))]

static void fill_logits(float value) {
    for (int i = 0; i < SIZE; i++) logits[i] = value;
}

static void roll_logits(void) {
    float spread = ANY(0.1F, 2, 8), centre = ANY(-20, 0, 5);
    for (int i = 0; i < SIZE; i++)
        logits[i] = centre + spread * (random_signed(&dice) + random_signed(&dice));
    for (int i = 0; i < PATH; i++) path[i] = roll(16) * 64 + 2;
    const bough_token raised[] = {path[0], path[PATH - 1], path[30], roll(SIZE), 640, 70, 1001};
    for (size_t i = 0; i < COUNT_OF(raised); i++)
        logits[raised[i]] += 2 * spread * (1 + random_signed(&dice));
}

static sampled pick(const bough_request_options *options, int length) {
    sampled out;
    bough_error error;
    REQUIRE_OK(sampler_pick(&picker, logits, options, NULL, path, length, &out, &error), error);
    return out;
}

/* ---- The definition ---- */

typedef struct {
    bough_token token;
    double score;
} entry;

static int best_first(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->score > b->score ? -1 : a->score < b->score ? 1 : a->token - b->token;
}

static int occurrences(bough_token token, const bough_token *list, int first, int end) {
    int count = 0;
    for (int i = MAX(first, 0); i < end; i++) count += list[i] == token;
    return count;
}

static double plain_score(const bough_request_options *options, bough_token token) {
    const bough_sampling *with = &options->sampling;
    if (occurrences(token, unused_ids, 0, COUNT_OF(unused_ids))) return -INFINITY;
    if (options->ignore_eos && occurrences(token, stop_ids, 0, 2)) return -INFINITY;
    double score = logits[token];
    for (size_t i = 0; i < with->logit_bias_count; i++)
        if (with->logit_bias[i].token == token) score += with->logit_bias[i].bias;
    if (occurrences(token, path, with->repeat_last_n < 0 ? 0 : PATH - with->repeat_last_n, PATH))
        score = score > 0 ? score / with->repeat_penalty : score * with->repeat_penalty;
    int count = occurrences(token, path, PROMPT, PATH);
    return count ? score - with->presence_penalty - count * with->frequency_penalty : score;
}

/* Sorts the tokens, divides by the temperature, and returns how many pass the filters. */
static int plain_candidates(const bough_request_options *options, entry *sorted) {
    const bough_sampling *with = &options->sampling;
    for (int i = 0; i < SIZE; i++) sorted[i] = (entry){i, plain_score(options, i)};
    qsort(sorted, SIZE, sizeof *sorted, best_first);
    if (with->temperature == 0) return 1;
    double best = sorted[0].score, total = 0, tail = 0;
    for (int i = 0; i < SIZE; i++) sorted[i].score = (sorted[i].score - best) / with->temperature;
    int kept = SIZE;
    if (with->top_k && with->top_k < SIZE)
        while (sorted[kept - 1].score < sorted[with->top_k - 1].score) kept--;
    for (int i = 0; i < kept; i++) total += exp(sorted[i].score);
    while (kept > 1 && (tail += exp(sorted[kept - 1].score) / total) <= 1.0 - with->top_p) kept--;
    while (kept > 1 && exp(sorted[kept - 1].score) < with->min_p) kept--;
    return kept;
}

/* SplitMix64, stepped as its authors define it. */
static uint64_t nth_output(uint64_t state, int index) {
    for (int i = 0; i <= index; i++) state += 0x9E3779B97F4A7C15;
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9;
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB;
    return state ^ (state >> 31);
}

static double exponential(uint64_t bits) {
    return -log(1 - ldexp((double)(bits >> 12) + 0.5, -52));
}

/* Pins the noise: changing it would change the reply of every seed. */
static double noise(uint64_t seed, int position, bough_token token) {
    uint64_t block = nth_output(nth_output(nth_output(seed, 0), position), token / 64);
    double extra = (int)(block % 64) == token % 64 ? 0 : exponential(nth_output(block, token % 64));
    return -log(exponential(block) / 64 + extra);
}

static bough_token plain_pick(const bough_request_options *options) {
    entry sorted[SIZE];
    int kept = plain_candidates(options, sorted);
    for (int i = 0; i < kept; i++)
        sorted[i].score += noise(options->sampling.seed, PATH, sorted[i].token);
    qsort(sorted, (size_t)kept, sizeof *sorted, best_first);
    return sorted[0].token;
}

/* ---- Tests ---- */

TEST(picks_what_the_definition_picks) {
    for (int round = 0; round < 2000; round++) {
        roll_logits();
        bough_logit_bias biases[] = {
            {path[0], 3}, {roll(SIZE), 6}, {path[30], -INFINITY}, {70, 99}};
        bough_request_options options = {
            .prompt_count = PROMPT,
            .ignore_eos = roll(2),
            .sampling = {.temperature = ANY(0, 0.05F, 0.6F, 1, 1, 2),
                         .top_k = (int)ANY(0, 0, 0, 1, 5, 40, 1001, 5000),
                         .top_p = ANY(1, 1, 0.95F, 0.8F, 0.3F, 0),
                         .min_p = ANY(0, 0, 0, 0.05F, 0.5F, 1),
                         .repeat_penalty = ANY(1, 1.3F, 0.7F),
                         .repeat_last_n = (int)ANY(-1, 0, 3, 40, 64),
                         .presence_penalty = ANY(0, 1.5F, -1),
                         .frequency_penalty = ANY(0, 0.4F, -0.2F),
                         .seed = (uint64_t)random_bits(&dice) << 32,
                         .logit_bias = biases,
                         .logit_bias_count = (size_t)roll(5)}};
        assert_int_equal(pick(&options, PATH).chosen.token, plain_pick(&options));
    }
}

/* Pearson's statistic, in standard deviations above its mean. Rare tokens share one bin. */
static double misfit(const bough_sampling *settings, bool vary_seed) {
    enum { DRAWS = 8000 };
    bough_request_options options = {.prompt_count = PROMPT, .sampling = *settings};
    int seen[SIZE] = {0};
    for (int i = 0; i < DRAWS; i++) {
        options.sampling.seed = vary_seed ? (uint64_t)i : 7;
        seen[pick(&options, vary_seed ? PATH : PATH + i).chosen.token]++;
    }
    entry sorted[SIZE];
    int kept = plain_candidates(&options, sorted), bins = 0, all_seen = 0;
    double total = 0, statistic = 0, expected = 0, observed = 0;
    for (int i = 0; i < kept; i++) total += exp(sorted[i].score);
    for (int i = kept - 1; i >= 0; i--) {
        expected += DRAWS * exp(sorted[i].score) / total;
        observed += seen[sorted[i].token];
        all_seen += seen[sorted[i].token];
        if (expected < 20) continue;
        statistic += (observed - expected) * (observed - expected) / expected;
        bins++;
        expected = observed = 0;
    }
    assert_int_equal(all_seen, DRAWS);
    assert_true(bins > 10);
    return (statistic - (bins - 1)) / sqrt(2.0 * (bins - 1));
}

TEST(draws_follow_the_distribution) {
    /* Likely tokens lie both within one block and across blocks. */
    for (int i = 0; i < SIZE; i++) logits[i] = -1.1F * logf(1.0F + (float)(i * 201 % SIZE));
    bough_sampling settings[] = {PLAIN, PLAIN, PLAIN};
    settings[1].top_p = 0.8F;
    settings[2].temperature = 1.7F;
    settings[2].top_k = 60;
    settings[2].min_p = 0.1F;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        assert_true(fabs(misfit(&settings[i], true)) < 4);
        assert_true(fabs(misfit(&settings[i], false)) < 4);
    }
}

TEST(logprobs_ignore_the_settings) {
    for (int round = 0; round < 50; round++) {
        roll_logits();
        double total = 0;
        for (int i = 0; i < SIZE; i++) total += exp((double)logits[i]);
        entry sorted[SIZE];
        plain_candidates(&(bough_request_options){.sampling = PLAIN}, sorted);

        bough_logit_bias bias = {5, 100};
        bough_request_options options = {.logprobs = true, .top_logprobs = 20, .sampling = PLAIN};
        options.sampling.temperature = 0.3F;
        options.sampling.logit_bias = &bias;
        options.sampling.logit_bias_count = 1;
        sampled out = pick(&options, PATH);
        assert_int_equal(out.chosen.token, 5);
        assert_true(fabs(out.chosen.logprob - (logits[5] - log(total))) < 5e-6);
        assert_int_equal(out.top_count, 20);
        for (int i = 0; i < 20; i++) {
            assert_int_equal(out.top[i].token, sorted[i].token);
            assert_true(fabs(out.top[i].logprob - (logits[sorted[i].token] - log(total))) < 5e-6);
        }
    }
}

TEST(the_lower_id_wins_a_tie) {
    fill_logits(0);
    logits[900] = logits[131] = logits[130] = 4;
    sampled out = pick(&(bough_request_options){.logprobs = true, .top_logprobs = 5}, PATH);
    assert_int_equal(out.chosen.token, 130);
    const bough_token order[] = {130, 131, 900, 0, 1};
    for (int i = 0; i < 5; i++) assert_int_equal(out.top[i].token, order[i]);
}

TEST(filters_keep_tied_tokens_together) {
    fill_logits(0);
    logits[900] = logits[130] = 4;
    bough_request_options options = {.sampling = {.temperature = 1, .top_k = 1, .top_p = 0.1F}};
    int seen[SIZE] = {0};
    for (int i = 0; i < 200; i++) seen[pick(&options, PATH + i).chosen.token]++;
    assert_int_equal(seen[130] + seen[900], 200);
    assert_in_range(seen[130], 70, 130);
}

TEST(survives_extreme_values) {
    fill_logits(-FLT_MAX);
    logits[9] = path[0] = 9;
    logits[10] = FLT_MAX;
    path[1] = 10;
    const float temperatures[] = {1e-40F, 1e-6F, 100};
    for (size_t i = 0; i < COUNT_OF(temperatures); i++) {
        bough_request_options options = {
            .logprobs = true,
            .sampling = {temperatures[i], 3, 0.5F, 0, .repeat_penalty = 0.5F, .repeat_last_n = -1}};
        sampled out = pick(&options, 2);
        assert_int_equal(out.chosen.token, 10);
        assert_true(out.chosen.logprob == 0);
    }
}

TEST(refuses_logits_that_are_not_finite) {
    const float faults[] = {NAN, INFINITY, -INFINITY};
    for (int at = 0; at < SIZE; at++) {
        fill_logits(at % 2 ? 1 : -1);
        logits[at] = faults[at % 3];
        sampled out;
        bough_error error;
        bough_request_options options = {0};
        assert_false(sampler_pick(&picker, logits, &options, NULL, path, PATH, &out, &error));
        assert_error(&error, BOUGH_UNSUPPORTED, "NaN or infinite");
    }
}

TEST(fails_when_every_token_is_banned) {
    bough_logit_bias bans[SIZE];
    for (int i = 0; i < SIZE; i++) bans[i] = (bough_logit_bias){i, i == 70 ? 0 : -INFINITY};
    fill_logits(0);
    bough_request_options options = {.sampling = {1, .logit_bias = bans, .logit_bias_count = SIZE}};
    sampled out;
    bough_error error;
    assert_false(sampler_pick(&picker, logits, &options, NULL, path, PATH, &out, &error));
    assert_error(&error, BOUGH_INVALID, "logit_bias");
}

TEST(the_repeat_window_reaches_past_an_image) {
    fill_logits(0);
    logits[5] = 2;
    logits[6] = 1.5F;
    for (int i = 0; i < PROMPT; i++) path[i] = IMAGE_ROW;
    path[1] = 5;
    path[PROMPT - 1] = 7;
    bough_request_options options = {.prompt_count = PROMPT,
                                     .sampling = {.repeat_penalty = 2, .repeat_last_n = 1}};
    assert_int_equal(pick(&options, PROMPT).chosen.token, 5);
    options.sampling.repeat_last_n = 2;
    assert_int_equal(pick(&options, PROMPT).chosen.token, 6);
}

int main(void) {
    bough_error error;
    REQUIRE_OK(sampler_open(&picker, SIZE, &UNUSED, &STOPS, &error), error);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_repeat_window_reaches_past_an_image),
        cmocka_unit_test(picks_what_the_definition_picks),
        cmocka_unit_test(draws_follow_the_distribution),
        cmocka_unit_test(logprobs_ignore_the_settings),
        cmocka_unit_test(the_lower_id_wins_a_tie),
        cmocka_unit_test(filters_keep_tied_tokens_together),
        cmocka_unit_test(survives_extreme_values),
        cmocka_unit_test(refuses_logits_that_are_not_finite),
        cmocka_unit_test(fails_when_every_token_is_banned),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    sampler_close(&picker);
    return failed;
}

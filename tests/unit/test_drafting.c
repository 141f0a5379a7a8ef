/* What drafting decides, on a fake back end whose passes take simulated time. */
#include "../random.h"
#include "check.h"
#include "fake_device.h"
#include "replies.h"

#include "base/folder.h"
#include "base/numbers.h"
#include "engine/engine.h"
#include "engine/load/model.h"
#include "engine/speculative/calibration.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CONTEXT = 1024, PAGES = CONTEXT / PAGE_TOKENS, PROMPT = 450, REPLY = 400, WORDS = 379 };
enum { MOST_STREAMS = 12 };

static bough_model *model;
static fake_device *device;
static bough_engine *engine;
static bough_token text[CONTEXT]; /* the prompt, and then what the model says */
static uint64_t dice;

/* ---- Machines: a plain step takes about a second, give or take a fifth; the prompt is free ----
 */

static double jitter(int rows) {
    return rows <= MAX_DRAFT_NODES ? 1 + 0.2 * random_signed(&dice) : 0;
}
static double dense(int rows) { return MAX(1 + 0.03 * (rows - 1), 0.2 * rows) * jitter(rows); }
static double many_cores(int rows) { return (1 + 0.01 * rows) * jitter(rows); }
static double no_row_is_cheap(int rows) { return 1.0 * rows * jitter(rows); }
/* Each row picks 8 of 32 experts, which are 70% of what one row reads. These are the experts that
 * 1, 2, 4 and up to 64 rows of a text touch in Granite 3.1 1B. */
static double mixture(int rows) {
    static const double TOUCHED[] = {8, 12.8, 17.7, 22, 25.5, 28, 30, 30};
    if (rows > MAX_DRAFT_NODES) return 0;
    int below = (int)log2(rows);
    double along = log2(rows) - below;
    double touched = (1 - along) * TOUCHED[below] + along * TOUCHED[below + 1];
    return MAX(0.3 + 0.7 * touched / 8, 0.12 * rows) * jitter(rows);
}
static double simulated_clock(void) { return device->seconds; }

/* ---- A drafter whose first candidate is right `skill` of the time, its second half of the rest,
 * and which is always very sure of itself ---- */

static struct {
    drafter base;
    double seconds; /* for each pass of its own */
    float skill;
    draft_sequence sequences[MAX_DRAFT_TREES];
    int passes, starts, long_blocks;
} fake_drafter;

static bool reserve(drafter *self, int pages, int states, bough_error *error) {
    (void)self, (void)pages, (void)states, (void)error;
    return true;
}

static void restart(drafter *self, int state) { (void)self, (void)state; }

static bool follow(drafter *self, const draft_sequence *sequence, int first, const int *rows,
                   int count, bough_error *error) {
    (void)self, (void)rows, (void)error;
    INVARIANT(count > 0 && first + count <= sequence->length);
    return true;
}

static void run_network(void) {
    device->seconds += fake_drafter.seconds;
    fake_drafter.passes++;
}

static bool begin(drafter *self, const draft_sequence *sequences, int count, bough_error *error) {
    memcpy(fake_drafter.sequences, sequences, (size_t)count * sizeof *sequences);
    fake_drafter.starts++;
    fake_drafter.long_blocks += self->depth > 7;
    if (!self->stepwise) run_network();
    return fake_drafter.skill >= 0 || FAIL(error, BOUGH_IO, "the drafter's device is lost");
}

static void propose(int position, candidates *out) {
    float draw = (float)random_below(&dice, 1000) / 1000, skill = fake_drafter.skill;
    int right = draw < skill ? 0 : draw < (1 + skill) / 2 && skill > 0 ? 1 : -1;
    *out = (candidates){2, {{8, 0.97F}, {9, 0.02F}}};
    if (right >= 0) out->items[right].token = text[position];
}

static bool expand(drafter *self, const draft_query *queries, int count, bough_error *error) {
    (void)error;
    if (self->stepwise) run_network();
    for (const draft_query *query = queries; query < queries + count; query++)
        for (int i = 0; i < query->count; i++) {
            int depth = query->nodes[query->first + i].depth;
            INVARIANT(depth < self->depth);
            propose(fake_drafter.sequences[query->tree].length + depth, &query->out[i]);
        }
    return true;
}

static void use_drafter(bool stepwise, double seconds, float skill) {
    fake_drafter.base = (drafter){
        "fake", NULL, 7, stepwise, .reserve = reserve, restart, follow, .start = begin, expand};
    fake_drafter.seconds = seconds;
    fake_drafter.skill = skill;
    fake_drafter.passes = fake_drafter.starts = fake_drafter.long_blocks = 0;
    model->draft_model = &fake_drafter.base;
}

/* ---- Runs ---- */

static void start_with(double (*cost)(int), int context, int parallel, int pages) {
    engine = fake_start(model, (bough_engine_options){context, parallel}, pages, &device);
    engine_set_clock(engine, simulated_clock);
    device->cost = cost;
    device->script = text;
    dice = 1;
}

static void start(double (*cost)(int)) { start_with(cost, CONTEXT, 1, PAGES); }

static void stop(void) {
    bough_engine_stop(engine);
    model->draft_model = NULL;
}

static void write_new_text(void) {
    for (int i = 0; i < CONTEXT; i++) text[i] = 10 + random_below(&dice, WORDS);
}

/* The reply copies the prompt, but now and then changes, adds or drops a word. */
static void write_edit(void) {
    write_new_text();
    for (int to = PROMPT, from = 0; to < PROMPT + REPLY; to++, from++) {
        int change = random_below(&dice, 120);
        from += (change == 1) - (change == 2);
        if (change != 0 && change != 2) text[to] = text[MAX(from, 0)];
    }
}

/* Like an essay, the reply has phrases of up to six words from the prompt among new words. */
static void write_phrases(void) {
    write_new_text();
    for (int to = PROMPT; to < PROMPT + REPLY; to += 12)
        memcpy(text + to, text + random_below(&dice, PROMPT - 6),
               (size_t)(2 + random_below(&dice, 5)) * sizeof *text);
}

static bool uncached;

static whole_reply reply_to_text(void) {
    bough_request_options options = {text, PROMPT, REPLY, .no_cache = uncached};
    return replies_read(replies_submit(engine, &options));
}

/* Checks the reply, and returns its speed against plain decoding, in hundredths. */
static int speed_up(void) {
    int passes = device->passes;
    device->seconds = 0;
    whole_reply reply = reply_to_text();
    assert_int_equal(reply.count, REPLY);
    for (int i = 0; i < REPLY; i++) assert_int_equal(reply.tokens[i].token, text[PROMPT + i]);
    assert_in_range(device->passes - passes - reply.usage.reply_passes, 1, 2); /* the prompt's */
    assert_int_equal(reply.usage.reply_passes + reply.usage.accepted, REPLY - 1);
    assert_true(reply.usage.drafted >= reply.usage.accepted);
    return (int)(100 * (REPLY - 1) / device->seconds);
}

static int mean_speed_up(void (*write)(void)) {
    int sum = 0;
    for (int i = 0; i < 4; i++) {
        write();
        sum += speed_up();
    }
    return sum / 4;
}

TEST(an_edit_is_copied_in_long_drafts) {
    start(dense);
    assert_in_range(mean_speed_up(write_edit), 330, 500);
    stop();
}

TEST(a_recent_reply_is_copied_until_it_is_forgotten) {
    start(dense);
    write_new_text();
    uncached = true; /* so it is not remembered */
    assert_in_range(speed_up(), 96, 104);
    uncached = false;
    assert_in_range(speed_up(), 96, 104);
    assert_in_range(speed_up(), 400, 550);
    engine_forget_replies(engine);
    assert_in_range(speed_up(), 90, 104);
    stop();
}

TEST(nothing_is_drafted_where_extra_rows_are_slow) {
    start(no_row_is_cheap);
    assert_in_range(mean_speed_up(write_edit), 95, 102);
    stop();
    use_drafter(false, 0.1, 0.7F);
    start(no_row_is_cheap);
    assert_in_range(mean_speed_up(write_new_text), 96, 102);
    stop();
}

TEST(experts_pay_on_an_edit_and_lose_little_on_the_phrases_after_it) {
    bough_model *usual = model;
    model = replies_open_model("../families/granitemoe", 1);
    start(mixture);
    assert_in_range(mean_speed_up(write_edit), 350, 850);
    assert_in_range(mean_speed_up(write_phrases), 97, 115);
    stop();
    bough_model_close(model);
    model = usual;
}

TEST(rows_are_first_priced_by_the_experts_that_they_add) {
    static pass_costs costs = {.experts = {32, 8, 0.7}};
    float seconds[COSTED_ROWS + 1];
    costs_predict(costs_at(&costs, 0), seconds);
    for (int rows = 2; rows <= 8; rows *= 2) {
        double sum = 0;
        for (int i = 0; i < 100; i++) sum += mixture(rows);
        /* The first guess also charges for arithmetic, which this machine hides. */
        assert_in_range(100 * seconds[rows] / seconds[1], 0.95 * sum, 1.5 * sum);
    }
    assert_true(seconds[2] - seconds[1] > 2 * (seconds[16] - seconds[15]));
}

/* ---- Calibration ---- */

static char folder[] = "/tmp/bough-calibration-XXXXXX";

/* One process's first reply, in `scope`. */
static bough_usage first_reply(double (*cost)(int), void (*write)(void), const char *scope) {
    start(cost);
    engine_keep_calibration(engine, folder);
    write();
    const bough_request_options options = {text, PROMPT, REPLY, .scope = scope};
    bough_usage usage = replies_read(replies_submit(engine, &options)).usage;
    stop();
    return usage;
}

static void empty_folder(void) {
    bough_error error;
    REQUIRE_OK(folder_remove(folder, &(uint64_t){0}, &error), error);
}

/* A named scope gets only the costs. */
TEST(the_cost_of_rows_is_kept_for_the_same_threads) {
    int wasted = first_reply(no_row_is_cheap, write_phrases, "someone").drafted;
    assert_in_range(first_reply(no_row_is_cheap, write_phrases, "someone").drafted, 0, wasted / 2);
    model->info.threads++;
    assert_int_equal(first_reply(no_row_is_cheap, write_phrases, "someone").drafted, wasted);
    model->info.threads--;
    empty_folder();
}

/* It depends on the device, so the fake one must be in place. */
static tuning_record kept_record(void) {
    start(dense);
    stop();
    return calibration_record(model, folder);
}

TEST(nothing_that_is_kept_comes_from_a_named_scope) {
    const tuning_record record = kept_record();
    acceptance_model untaught;
    double kept[CALIBRATION_NUMBERS], first[ACCEPTANCE_NUMBERS];
    acceptance_start(&untaught);
    acceptance_save(&untaught, first);
    first_reply(dense, write_edit, "someone");
    REQUIRE(tuning_load(&record, kept, CALIBRATION_NUMBERS));
    assert_memory_equal(kept + COST_NUMBERS, first, sizeof first);
    first_reply(dense, write_edit, NULL);
    REQUIRE(tuning_load(&record, kept, CALIBRATION_NUMBERS));
    assert_memory_not_equal(kept + COST_NUMBERS, first, sizeof first);
    empty_folder();
}

TEST(the_worst_calibration_is_soon_corrected) {
    const tuning_record record = kept_record();
    for (int with_drafter = 0; with_drafter < 2; with_drafter++) {
        /* Rows are dear, no token is ever accepted, and the drafter never pays. */
        double worst[CALIBRATION_NUMBERS];
        for (int i = 0; i < CALIBRATION_NUMBERS; i++)
            worst[i] = i >= COST_NUMBERS ? -1e300 : i % COST_KNOTS ? 1e300 : 1;
        bough_error error;
        REQUIRE_OK(tuning_save(&record, worst, CALIBRATION_NUMBERS, &error), error);
        if (with_drafter) use_drafter(true, 0.08, 0.8F);
        start(dense);
        engine_keep_calibration(engine, folder);
        void (*write)(void) = with_drafter ? write_new_text : write_edit;
        mean_speed_up(write);
        assert_in_range(mean_speed_up(write), with_drafter ? 180 : 330, 500);
        stop();
    }
    empty_folder();
}

/* ---- Drafters ---- */

TEST(a_good_drafter_pays_and_more_so_in_a_tree) {
    for (int stepwise = 0; stepwise < 2; stepwise++) {
        use_drafter(stepwise, stepwise ? 0.08 : 0.2, 0.6F);
        start(dense);
        engine_set_draft_shape(engine, DRAFT_CHAIN);
        int chain = mean_speed_up(write_new_text);
        engine_set_draft_shape(engine, DRAFT_TREE);
        assert_in_range(chain, 150, 220);
        assert_in_range(mean_speed_up(write_new_text), chain, 300);
        stop();
    }
}

TEST(a_long_block_is_run_only_where_trees_get_deep) {
    for (int deep = 0; deep < 2; deep++) {
        use_drafter(false, 0.2, deep ? 0.97F : 0.6F);
        fake_drafter.base.depth = 15;
        start(dense);
        mean_speed_up(write_new_text);
        assert_in_range(100 * fake_drafter.long_blocks / fake_drafter.starts, deep ? 90 : 0,
                        deep ? 100 : 10);
        stop();
    }
}

TEST(a_useless_drafter_is_skipped_until_it_is_of_use) {
    for (int stepwise = 0; stepwise < 2; stepwise++) {
        use_drafter(stepwise, 0.2, 0);
        start(dense);
        assert_in_range(mean_speed_up(write_new_text), 97, 102);
        assert_in_range(fake_drafter.starts, 10, 4 * REPLY / 10);
        fake_drafter.skill = 0.8F;
        mean_speed_up(write_new_text);
        assert_in_range(mean_speed_up(write_new_text), 160, 400);
        stop();
    }
}

TEST(a_drafter_that_fails_ends_its_request) {
    use_drafter(false, 0.1, -1);
    start(dense);
    write_new_text();
    whole_reply reply = reply_to_text();
    assert_error(&reply.error, BOUGH_IO, "drafter's device is lost");
    fake_drafter.skill = 0.5F;
    assert_int_equal(reply_to_text().count, REPLY);
    stop();
}

TEST(drafts_stop_at_the_limit_and_share_scarce_pages) {
    enum { REQUESTS = 6, SHORT_CONTEXT = 5 * PAGE_TOKENS };
    use_drafter(false, 0.01, 0.9F);
    start_with(dense, SHORT_CONTEXT, 3, 5);
    write_new_text();
    bough_request *requests[REQUESTS];
    /* The first pass is held until all have arrived, so that each run has the same schedule. */
    fake_allow(device, 0);
    for (int i = 0; i < REQUESTS; i++) {
        requests[i] = replies_submit(
            engine, &(bough_request_options){text, (size_t)(1 + 9 * i), i % 2 * 37 * i});
        fake_reach(device, 1);
    }
    fake_allow(device, INT_MAX);
    for (int i = 0; i < REQUESTS; i++) {
        whole_reply reply = replies_read(requests[i]);
        assert_int_equal(reply.count, i % 2 ? 37 * i : SHORT_CONTEXT - 1 - 9 * i);
        for (int at = 0; at < reply.count; at++)
            assert_int_equal(reply.tokens[at].token, text[1 + 9 * i + at]);
        assert_true(reply.usage.accepted > 0);
    }
    stop();
}

/* Returns the drafter's passes for a hundred of the model's. */
static int drafter_passes_with(int streams) {
    start_with(many_cores, CONTEXT, streams, streams * PAGES);
    write_new_text();
    bough_request *requests[MOST_STREAMS];
    fake_allow(device, 0);
    for (int i = 0; i < streams; i++) {
        const bough_request_options options = {text, (size_t)(1 + 50 * i), 200, .no_cache = true};
        requests[i] = replies_submit(engine, &options);
        fake_reach(device, 1);
    }
    fake_allow(device, INT_MAX);
    for (int i = 0; i < streams; i++) {
        whole_reply reply = replies_read(requests[i]);
        assert_int_equal(reply.count, 200);
        for (int at = 0; at < reply.count; at++)
            assert_int_equal(reply.tokens[at].token, text[1 + 50 * i + at]);
        assert_true(reply.usage.accepted > 100);
    }
    int passes = 100 * fake_drafter.passes / device->passes;
    stop();
    return passes;
}

TEST(one_run_of_a_drafter_serves_all_streams) {
    use_drafter(false, 0.1, 0.8F);
    assert_in_range(drafter_passes_with(MOST_STREAMS), 80, 100);
    use_drafter(true, 0.05, 0.8F);
    assert_in_range(drafter_passes_with(MOST_STREAMS), 100, 100 * fake_drafter.base.depth);
}

/* ---- A model that is a Markov chain, and a drafter that knows it roughly ---- */

enum { STATES = 4, FIRST_STATE = 10 };
static const float CHAIN[STATES][STATES] = {{0.6F, 0.25F, 0.1F, 0.05F},
                                            {0.1F, 0.1F, 0.7F, 0.1F},
                                            {0.25F, 0.25F, 0.25F, 0.25F},
                                            {0.8F, 0.05F, 0.05F, 0.1F}};

static void speak_chain(const bough_token *path, int length, float *logits) {
    for (int to = 0; to < STATES; to++)
        logits[FIRST_STATE + to] = 50 + logf(CHAIN[path[length - 1] - FIRST_STATE][to]);
}

static bool propose_chain(drafter *self, const draft_query *query, int count, bough_error *error) {
    (void)self, (void)error;
    INVARIANT(count == 1);
    candidates *out = query->out;
    for (int i = 0; i < query->count; i++) {
        out[i].count = STATES;
        for (int to = 0; to < STATES; to++) {
            out[i].items[to].token = FIRST_STATE + to;
            out[i].items[to].probability =
                0.8F * CHAIN[query->nodes[query->first + i].token - FIRST_STATE][to] + 0.05F;
        }
    }
    return true;
}

static double chi_square(int counts[STATES][STATES]) {
    double sum = 0;
    for (int from = 0; from < STATES; from++) {
        int total = 0;
        for (int to = 0; to < STATES; to++) total += counts[from][to];
        for (int to = 0; to < STATES; to++) {
            double expected = (double)CHAIN[from][to] * total;
            sum += pow(counts[from][to] - expected, 2) / expected;
        }
    }
    return sum;
}

TEST(drafted_samples_follow_the_models_distribution) {
    use_drafter(false, 0.05, 0);
    fake_drafter.base.expand = propose_chain;
    start(dense);
    device->speak = speak_chain;
    int counts[STATES][STATES] = {{0}}, accepted = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        bough_token last = FIRST_STATE;
        bough_request_options options = {&last, 1, REPLY, .sampling = {1, 0, 1, .seed = seed}};
        whole_reply reply = replies_read(replies_submit(engine, &options));
        for (int i = 0; i < reply.count; last = reply.tokens[i++].token)
            counts[last - FIRST_STATE][reply.tokens[i].token - FIRST_STATE]++;
        accepted += reply.usage.accepted;
    }
    /* With 12 degrees of freedom, one true sample in a thousand exceeds 32.9. */
    assert_true(chi_square(counts) < 32.9);
    /* Without the sampler's noise, the likeliest token would be right only 58% of the time. */
    assert_true(accepted > 40 * REPLY * 3 / 4);
    stop();
}

int main(void) {
    if (!mkdtemp(folder)) return 1;
    model = replies_open_model("llama", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edit_is_copied_in_long_drafts),
        cmocka_unit_test(a_recent_reply_is_copied_until_it_is_forgotten),
        cmocka_unit_test(nothing_is_drafted_where_extra_rows_are_slow),
        cmocka_unit_test(experts_pay_on_an_edit_and_lose_little_on_the_phrases_after_it),
        cmocka_unit_test(rows_are_first_priced_by_the_experts_that_they_add),
        cmocka_unit_test(the_cost_of_rows_is_kept_for_the_same_threads),
        cmocka_unit_test(nothing_that_is_kept_comes_from_a_named_scope),
        cmocka_unit_test(the_worst_calibration_is_soon_corrected),
        cmocka_unit_test(a_good_drafter_pays_and_more_so_in_a_tree),
        cmocka_unit_test(a_long_block_is_run_only_where_trees_get_deep),
        cmocka_unit_test(a_useless_drafter_is_skipped_until_it_is_of_use),
        cmocka_unit_test(a_drafter_that_fails_ends_its_request),
        cmocka_unit_test(drafts_stop_at_the_limit_and_share_scarce_pages),
        cmocka_unit_test(one_run_of_a_drafter_serves_all_streams),
        cmocka_unit_test(drafted_samples_follow_the_models_distribution),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    bough_model_close(model);
    return failed;
}

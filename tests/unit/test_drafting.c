/* What drafting decides, on a fake back end whose passes take simulated time. */
#include "../random.h"
#include "check.h"
#include "fake_device.h"
#include "replies.h"

#include "base/numbers.h"
#include "engine/engine.h"
#include "engine/load/model.h"

#include <limits.h>
#include <math.h>

enum { CONTEXT = 1024, PAGES = CONTEXT / PAGE_TOKENS, PROMPT = 450, REPLY = 400, WORDS = 379 };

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
static double no_row_is_cheap(int rows) { return 1.0 * rows * jitter(rows); }
static double simulated_clock(void) { return device->seconds; }

/* ---- A drafter whose first candidate is right `skill` of the time, its second half of the rest,
 * and which is always very sure of itself ---- */

static struct {
    drafter base;
    double seconds; /* for each pass of its own */
    float skill;
    draft_sequence sequence;
    int starts, long_blocks;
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

static bool begin(drafter *self, const draft_sequence *sequence, bough_error *error) {
    fake_drafter.sequence = *sequence;
    fake_drafter.starts++;
    fake_drafter.long_blocks += self->depth > 7;
    if (!self->stepwise) device->seconds += fake_drafter.seconds;
    return fake_drafter.skill >= 0 || FAIL(error, BOUGH_IO, "the drafter's device is lost");
}

static void propose(int position, candidates *out) {
    float draw = (float)random_below(&dice, 1000) / 1000, skill = fake_drafter.skill;
    int right = draw < skill ? 0 : draw < (1 + skill) / 2 && skill > 0 ? 1 : -1;
    *out = (candidates){2, {{8, 0.97F}, {9, 0.02F}}};
    if (right >= 0) out->items[right].token = text[position];
}

static bool expand(drafter *self, const draft_node *nodes, const int *wanted, int count,
                   candidates *out, bough_error *error) {
    (void)error;
    if (self->stepwise) device->seconds += fake_drafter.seconds;
    for (int i = 0; i < count; i++) {
        INVARIANT(nodes[wanted[i]].depth < self->depth && (!i || wanted[i] > wanted[i - 1]));
        propose(fake_drafter.sequence.length + nodes[wanted[i]].depth, &out[i]);
    }
    return true;
}

static void use_drafter(bool stepwise, double seconds, float skill) {
    fake_drafter.base = (drafter){
        "fake", NULL, 7, stepwise, .reserve = reserve, restart, follow, .start = begin, expand};
    fake_drafter.seconds = seconds;
    fake_drafter.skill = skill;
    fake_drafter.starts = fake_drafter.long_blocks = 0;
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

static bool propose_chain(drafter *self, const draft_node *nodes, const int *wanted, int count,
                          candidates *out, bough_error *error) {
    (void)self, (void)error;
    for (int i = 0; i < count; i++) {
        out[i].count = STATES;
        for (int to = 0; to < STATES; to++) {
            out[i].items[to].token = FIRST_STATE + to;
            out[i].items[to].probability =
                0.8F * CHAIN[nodes[wanted[i]].token - FIRST_STATE][to] + 0.05F;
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
    model = replies_open_model("llama", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edit_is_copied_in_long_drafts),
        cmocka_unit_test(a_recent_reply_is_copied_until_it_is_forgotten),
        cmocka_unit_test(nothing_is_drafted_where_extra_rows_are_slow),
        cmocka_unit_test(a_good_drafter_pays_and_more_so_in_a_tree),
        cmocka_unit_test(a_long_block_is_run_only_where_trees_get_deep),
        cmocka_unit_test(a_useless_drafter_is_skipped_until_it_is_of_use),
        cmocka_unit_test(a_drafter_that_fails_ends_its_request),
        cmocka_unit_test(drafts_stop_at_the_limit_and_share_scarce_pages),
        cmocka_unit_test(drafted_samples_follow_the_models_distribution),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    bough_model_close(model);
    return failed;
}

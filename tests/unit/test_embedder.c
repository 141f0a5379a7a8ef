/* Embeddings through the public API, and how their jobs share the engine's thread. */
#include "../random.h"
#include "check.h"
#include "replies.h"

#include "engine/embeddings/embedder.h"
#include "engine/engine.h"

#include <pthread.h>

#define BERT TEST_DATA "/embedders/bert"

enum { WIDTH = 64, LONGEST = 600, INPUTS = 9, CALLERS = 4 };

static const size_t LENGTHS[INPUTS] = {1, 31, 33, 97, 200, 5, LONGEST, 2, 64};
static bough_token tokens[LONGEST + INPUTS];
static bough_embed_input inputs[INPUTS];
static bough_error error;

typedef struct {
    float values[INPUTS][WIDTH];
} all_vectors;

static bough_embedder *open_with(bough_embedder_options options) {
    options.path = BERT;
    bough_embedder *embedder = bough_embedder_open(&options, &error);
    REQUIRE_OK(embedder, error);
    return embedder;
}

static all_vectors embed_together(bough_embedder *embedder) {
    all_vectors out;
    REQUIRE_OK(
        bough_embed(embedder, &(bough_embed_options){inputs, INPUTS}, out.values[0], NULL, &error),
        error);
    return out;
}

typedef struct {
    bough_embedder *embedder;
    all_vectors out;
    bool ok;
} caller;

static void *embed_one_by_one(void *argument) {
    caller *self = argument;
    bough_error own;
    self->ok = true;
    for (int i = 0; i < INPUTS; i++)
        self->ok &= bough_embed(self->embedder, &(bough_embed_options){&inputs[i], 1},
                                self->out.values[i], NULL, &own);
    return NULL;
}

static void assert_callers_get(bough_embedder *embedder, const all_vectors *wanted) {
    caller callers[CALLERS];
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i].embedder = embedder;
        REQUIRE(pthread_create(&threads[i], NULL, embed_one_by_one, &callers[i]) == 0);
    }
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < CALLERS; i++) {
        assert_true(callers[i].ok);
        assert_memory_equal(&callers[i].out, wanted, sizeof *wanted);
    }
}

TEST(bits_do_not_depend_on_batch_threads_or_kernels) {
    static const char *const quants[] = {NULL, "q8_0"};
    for (size_t i = 0; i < COUNT_OF(quants); i++) {
        bough_embedder *plain = open_with(
            (bough_embedder_options){.quant = quants[i], .device = "cpu:scalar", .threads = 1});
        bough_embedder *fast =
            open_with((bough_embedder_options){.quant = quants[i], .device = "cpu", .threads = 3});
        all_vectors wanted = embed_together(plain);
        assert_callers_get(fast, &wanted);
        bough_embedder_close(plain);
        bough_embedder_close(fast);
    }
}

static bool after_three_looks(void *looks) { return ++*(int *)looks > 3; }

TEST(a_cancelled_or_bad_call_leaves_it_usable) {
    bough_embedder *embedder = open_with((bough_embedder_options){.threads = 1});
    all_vectors wanted = embed_together(embedder), got;
    int looks = 0;
    bough_embed_input many[] = {inputs[6], inputs[6], inputs[6], inputs[6]};
    bough_embed_options options = {many, COUNT_OF(many), .cancelled = after_three_looks,
                                   .user_data = &looks};
    assert_false(bough_embed(embedder, &options, got.values[0], NULL, &error));
    assert_error(&error, BOUGH_CANCELLED, "cancelled");
    const struct {
        bough_embed_input input;
        const char *words;
    } faults[] = {{{0}, "either text or tokens"},
                  {{"\xFF", 1}, "not UTF-8"},
                  {{.tokens = tokens}, "no tokens"},
                  {{.tokens = &(bough_token){-1}, .token_count = 1}, "token -1"}};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        assert_false(bough_embed(embedder, &(bough_embed_options){&faults[i].input, 1},
                                 got.values[0], NULL, &error));
        assert_error(&error, BOUGH_INVALID, faults[i].words);
    }
    got = embed_together(embedder);
    assert_memory_equal(&got, &wanted, sizeof got);
    bough_embedder_close(embedder);
}

TEST(it_shares_a_models_memory_plan_and_engine) {
    bough_model *model = replies_open_model("llama", 2);
    bough_embedder *lone = open_with((bough_embedder_options){.threads = 1});
    all_vectors wanted = embed_together(lone);
    memory_plan without, with;
    const bough_engine_options limits = {.max_memory = 200 << 20, .parallel = 1};
    REQUIRE_OK(memory_plan_make(&without, model, &limits, UINT32_MAX, &error), error);
    bough_embedder *embedder = open_with((bough_embedder_options){.beside = model});
    REQUIRE_OK(memory_plan_make(&with, model, &limits, UINT32_MAX, &error), error);
    assert_true(with.encoders > bough_embedder_describe(embedder)->weight_bytes);
    assert_in_range(without.pool - with.pool, with.encoders / 2, 2 * with.encoders);

    float vector[WIDTH];
    assert_false(bough_embed(embedder, &(bough_embed_options){inputs, 1}, vector, NULL, &error));
    assert_error(&error, BOUGH_INVALID, "engine to be running");
    bough_engine *engine = bough_engine_start(model, &limits, &error);
    REQUIRE_OK(engine, error);
    assert_null(bough_embedder_open(&(bough_embedder_options){BERT, .beside = model}, &error));
    assert_error(&error, BOUGH_INVALID, "before its model's engine starts");
    assert_callers_get(embedder, &wanted);
    bough_engine_stop(engine);
    bough_embedder_close(embedder);
    bough_embedder_close(lone);
    bough_model_close(model);
}

/* The call asks this after it has seen that the engine runs. */
static bool stop_engine(void *engine) {
    bough_engine_stop(*(bough_engine **)engine);
    *(bough_engine **)engine = NULL;
    return false;
}

TEST(a_call_fails_if_the_engine_stops_under_it) {
    bough_model *model = replies_open_model("llama", 1);
    bough_embedder *embedder = open_with((bough_embedder_options){.beside = model});
    bough_engine *engine = bough_engine_start(model, &(bough_engine_options){0}, &error);
    REQUIRE_OK(engine, error);
    /* These take more than one job, so at least one comes too late. */
    bough_embed_options options = {inputs, INPUTS, .cancelled = stop_engine, .user_data = &engine};
    all_vectors got;
    assert_false(bough_embed(embedder, &options, got.values[0], NULL, &error));
    assert_error(&error, BOUGH_CANCELLED, "engine has stopped");
    bough_embedder_close(embedder);
    bough_model_close(model);
}

/* ---- A long job beside a stream. Passes seem to take no time, so pieces are the smallest. ---- */

typedef struct {
    bough_model *model;
    bough_engine *engine;
    bough_request *stream;
    text_rows rows;
    encoding job;
    int pieces, pieces_after_a_pass;
    uint64_t passes;
} contest;

static double stopped_clock(void) { return 1; }

static bool watch_rows(void *context, int first, int count, float *residual, float *features,
                       bough_error *why) {
    contest *test = context;
    uint64_t passes = engine_stats(test->engine).passes;
    test->pieces++;
    test->pieces_after_a_pass += passes > test->passes;
    test->passes = passes;
    return embedder_write_rows(&test->rows, first, count, residual, features, why);
}

/* Starts both from the engine's thread, so that neither has a lead. */
static bool start_both(void *context, int first, int count, float *residual, float *features,
                       bough_error *why) {
    contest *test = context;
    test->stream = bough_submit(
        test->engine,
        &(bough_request_options){tokens, 2, 100, true,
                                 .sampling = bough_model_describe(test->model)->sampling},
        why);
    encoder_queue_add(&test->model->encoders.queue, &test->job);
    return embedder_write_rows(&test->rows, first, count, residual, features, why) &&
           FAIL(why, BOUGH_CANCELLED, "that was all");
}

TEST(a_stream_has_a_pass_between_any_two_pieces) {
    static row_range texts[LONGEST];
    static float whole[LONGEST * WIDTH], sliced[LONGEST * WIDTH];
    for (int row = 0; row < LONGEST; row++) texts[row] = (row_range){0, LONGEST};
    contest test = {replies_open_model("llama", 2)};
    bough_embedder *embedder = open_with((bough_embedder_options){.beside = test.model});
    test.rows = (text_rows){embedder, tokens, texts};
    encoding lone = {
        &embedder->network, {LONGEST, {texts}}, embedder_write_rows, &test.rows, whole};
    while (encoding_advance(&lone, 100)) continue;

    test.engine = bough_engine_start(test.model, &(bough_engine_options){0}, &error);
    REQUIRE_OK(test.engine, error);
    engine_set_clock(test.engine, stopped_clock);
    engine_set_draft_shape(test.engine, DRAFT_NONE);
    test.job = (encoding){&embedder->network, lone.job, watch_rows, &test, sliced};
    encoding starter = {&embedder->network, lone.job, start_both, &test, sliced};
    encoder_queue_add(&test.model->encoders.queue, &starter);
    while (!encoder_queue_await(&test.model->encoders.queue, &test.job, 1)) continue;
    assert_error(&starter.error, BOUGH_CANCELLED, "that was all");
    assert_int_equal(test.pieces, DIVIDE_UP(LONGEST, 32));
    assert_int_equal(test.pieces_after_a_pass, test.pieces);
    assert_memory_equal(sliced, whole, sizeof whole);
    assert_int_equal(replies_read(test.stream).usage.reply_tokens, 100);
    bough_engine_stop(test.engine);
    bough_embedder_close(embedder);
    bough_model_close(test.model);
}

int main(void) {
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        tokens[i] = (bough_token)(100 + 99 * random_signed(&seed));
    for (int i = 0; i < INPUTS; i++)
        inputs[i] = (bough_embed_input){.tokens = tokens + i, .token_count = LENGTHS[i]};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bits_do_not_depend_on_batch_threads_or_kernels),
        cmocka_unit_test(a_cancelled_or_bad_call_leaves_it_usable),
        cmocka_unit_test(it_shares_a_models_memory_plan_and_engine),
        cmocka_unit_test(a_call_fails_if_the_engine_stops_under_it),
        cmocka_unit_test(a_stream_has_a_pass_between_any_two_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

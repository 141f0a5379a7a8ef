/* The engine's thread over a fake back end, with the tiny Llama's tokenizer. */
#include "../random.h"
#include "check.h"
#include "fake_device.h"
#include "replies.h"

#include "base/numbers.h"
#include "engine/engine.h"
#include "engine/scheduler.h"

#include <limits.h>

enum { CONTEXT = 2048, END_OF_TURN = 2, CONTROL = 1 };

static bough_model *model;
static fake_device *device;
static bough_engine *engine;
static bough_token prompts[2 * CONTEXT]; /* each start in it gives another prompt */

static double simulated_clock(void) { return device->seconds; }

/* A step takes a tenth of a second, and so do five more rows. */
static double pass_seconds(int rows) { return 0.08 + 0.02 * rows; }

/* With every pass held, and no drafts: the tests count rows. */
static void start(int context, int parallel, int pages) {
    engine = fake_start(model, (bough_engine_options){context, parallel}, pages, &device);
    engine_set_draft_shape(engine, DRAFT_NONE);
    engine_set_clock(engine, simulated_clock);
    device->cost = pass_seconds;
    fake_allow(device, 0);
}

static void run_freely(void) { fake_allow(device, INT_MAX); }

static bough_request_options job(int start_at, int prompt, int reply) {
    return (bough_request_options){prompts + start_at, (size_t)prompt, reply};
}

static bough_request *submit(bough_request_options options) {
    return replies_submit(engine, &options);
}

static void assert_reply(bough_request *request, bough_request_options options) {
    fake_check_reply(request, &options);
}

static void assert_pass(int number, int rows, int sequences) {
    assert_int_equal(device->log[number].rows, rows);
    assert_int_equal(device->log[number].sequences, sequences);
}

/* Ends each test: a request that needs the whole context shows that no page of it was lost. */
static void fill_context_and_stop(void) {
    run_freely();
    bough_request_options longest = job(0, bough_engine_context(engine) - 2, 2);
    assert_reply(submit(longest), longest);
    bough_engine_stop(engine);
}

static bough_request_options ranked(bough_request_options options, int priority) {
    options.priority = priority;
    return options;
}

static bool has_token(bough_request *request) {
    bough_event event;
    return bough_next(request, 0, &event);
}

/* Returns the longest pass of a stream beside a long prompt, in tenths of its usual step. */
static int longest_stall(int prompt_priority) {
    start(CONTEXT, 4, 64);
    bough_request *stream = submit(job(0, 100, 90));
    fake_reach(device, 3);
    bough_request *newcomer = submit(ranked(job(1, 2000, 1), prompt_priority));
    run_freely();
    assert_reply(stream, job(0, 100, 90));
    assert_reply(newcomer, job(1, 2000, 1));
    assert_int_equal(device->total_rows, 189 + 2000);
    int most = 0;
    for (int pass = 2; pass <= 90; pass++) most = MAX(most, device->log[pass].rows);
    assert_true(device->log[91].rows >= 128); /* alone again */
    fill_context_and_stop();
    return (int)(100 * pass_seconds(most));
}

TEST(a_long_prompt_is_cut_by_time_while_a_stream_decodes) {
    assert_in_range(longest_stall(0), 45, 60);
    assert_in_range(longest_stall(-1), 45, 60);
    assert_in_range(longest_stall(1), 15, 30);
}

TEST(a_short_or_urgent_prompt_goes_in_the_next_pass) {
    start(CONTEXT, 4, 128);
    bough_request *document = submit(job(0, 1000, 1));
    fake_reach(device, 1);
    bough_request *chat = submit(job(1, 20, 1));
    fake_reach(device, 3);
    assert_pass(2, 20, 1);
    bough_request *urgent = submit(ranked(job(2, 700, 1), -1));
    run_freely();
    assert_reply(chat, job(1, 20, 1));
    assert_reply(urgent, job(2, 700, 1));
    assert_reply(document, job(0, 1000, 1));
    int rows = 0, pass = 4;
    while (rows < 700) rows += device->log[pass++].rows;
    assert_int_equal(rows, 700); /* with none of the document's among them */
    fill_context_and_stop();
}

TEST(an_urgent_request_preempts_another_which_loses_no_work) {
    for (int scarce_pages = 0; scarce_pages < 2; scarce_pages++) {
        start(320, 1 + scarce_pages, scarce_pages ? 5 : 16);
        bough_request *batch_job = submit(ranked(job(0, 250, 70), 1));
        fake_reach(device, 20);
        bough_request *chat = submit(job(1, 9, 5));
        fake_reach(device, 22);
        assert_pass(21, 9, 1);
        run_freely();
        assert_reply(chat, job(1, 9, 5));
        assert_reply(batch_job, job(0, 250, 70));
        assert_int_equal(device->total_rows, 319 + 13 + (scarce_pages ? 269 - 256 : 0));
        fill_context_and_stop();
    }
}

TEST(a_flood_of_urgent_requests_starves_nobody) {
    start(CONTEXT, 1, 64);
    bough_request *flood[4];
    for (int i = 0; i < 4; i++) flood[i] = submit(job(i, 3, 1000));
    bough_request *patient = submit(ranked(job(9, 3, 40), INT_MAX));
    for (int i = 0; i < 4; i++) {
        bough_request_close(flood[i]);
        flood[i] = submit(job(i, 3, 1000));
    }
    fake_reach(device, 190); /* 19 seconds */
    assert_false(has_token(patient));
    fake_reach(device, 250);
    assert_reply(patient, job(9, 3, 40));
    for (int i = 0; i < 4; i++) bough_request_close(flood[i]);
    fill_context_and_stop();
}

TEST(each_request_waits_out_its_own_patience) {
    start(CONTEXT, 1, 64);
    bough_request *impatient = submit(ranked(job(9, 3, 1000), 1));
    fake_reach(device, 1);
    bough_request *chat = submit(job(0, 3, 1000));
    fake_reach(device, 190); /* 19 seconds */
    bough_request_close(impatient);
    bough_request_close(chat);
    bough_request *next = submit(ranked(job(8, 3, 40), 1));
    chat = submit(job(1, 3, 1000));
    fake_reach(device, 370);
    assert_false(has_token(next));
    fake_reach(device, 440);
    assert_reply(next, job(8, 3, 40));
    bough_request_close(chat);
    fill_context_and_stop();
}

TEST(small_requests_pass_one_that_waits_for_pages_but_not_for_ever) {
    start(CONTEXT, 4, 34);
    bough_request *stream = submit(job(0, 300, 1000));
    fake_reach(device, 3);
    bough_request *large = submit(job(1, 2000, 1)), *small = submit(job(2, 3, 1));
    fake_reach(device, 6);
    assert_true(has_token(small));
    bough_request *lasting = submit(job(3, 3, 1000));
    fake_reach(device, 140);
    assert_true(has_token(lasting));
    assert_false(has_token(large));
    fake_reach(device, 200); /* over 20 seconds */
    int most_rows = 0;
    for (int number = 140; number < 200; number++)
        most_rows = MAX(most_rows, device->log[number].rows);
    assert_true(most_rows >= 128); /* it has begun to read its prompt */
    run_freely();
    assert_reply(large, job(1, 2000, 1));
    bough_request_close(stream);
    bough_request_close(small);
    bough_request_close(lasting);
    fill_context_and_stop();
}

TEST(no_more_than_parallel_requests_share_a_pass) {
    start(128, 0, 8);
    bough_request *requests[9];
    for (int i = 0; i < 9; i++) requests[i] = submit(job(i, 5 + i, 40));
    run_freely();
    for (int i = 0; i < 9; i++) assert_reply(requests[i], job(i, 5 + i, 40));
    assert_int_equal(device->max_sequences, 4);
    assert_in_range(device->passes, 120, 130);
    fill_context_and_stop();
}

TEST(closing_stops_a_prefill_within_one_pass) {
    start(CONTEXT, 1, 32);
    bough_request *running = submit(job(0, 2000, 9)), *queued = submit(job(1, 100, 9));
    fake_reach(device, 2);
    bough_event event;
    assert_false(bough_next(running, 0, &event));
    assert_false(bough_next(queued, 5, &event));
    bough_request_close(queued);
    bough_request_close(running);
    bough_request *next = submit(job(2, 7, 1));
    run_freely();
    assert_reply(next, job(2, 7, 1));
    assert_int_equal(device->passes, 3);
    assert_pass(3, 7, 1);
    fill_context_and_stop();
}

TEST(stopping_frees_a_request_closed_in_mid_pass) {
    start(CONTEXT, 1, 32);
    bough_request *request = submit(job(0, 10, 0));
    fake_reach(device, 5);
    bough_request_close(request);
    run_freely();
    bough_engine_stop(engine);
    assert_int_equal(device->passes, 5);
}

TEST(requests_are_preempted_and_resume_when_pages_run_out) {
    start(384, 4, 6);
    bough_request *requests[6];
    int needed_rows = 0;
    for (int i = 0; i < 6; i++) {
        requests[i] = submit(job(i, 10 + 9 * i, 300));
        needed_rows += 10 + 9 * i + 299;
    }
    run_freely();
    for (int i = 5; i >= 0; i--) assert_reply(requests[i], job(i, 10 + 9 * i, 300));
    assert_true(device->max_sequences > 1);
    assert_in_range(device->total_rows, needed_rows + 1, 2 * needed_rows);
    fill_context_and_stop();
}

TEST(a_mix_of_finished_and_closed_requests_loses_nothing) {
    enum { OPEN = 8 };
    start(320, 5, 5);
    run_freely();
    uint64_t dice = 1;
    bough_request *requests[OPEN] = {0};
    bough_request_options jobs[OPEN];
    for (int round = 0; round < 300; round++) {
        int i = random_below(&dice, OPEN);
        if (requests[i] && random_below(&dice, 2))
            assert_reply(requests[i], jobs[i]);
        else
            bough_request_close(requests[i]);
        jobs[i] = job(round, 1 + random_below(&dice, 160), 1 + random_below(&dice, 160));
        requests[i] = submit(jobs[i]);
    }
    for (int i = 0; i < OPEN; i++) assert_reply(requests[i], jobs[i]);
    fill_context_and_stop();
}

TEST(a_reader_that_does_not_read_holds_nobody_up) {
    start(512, 1, 8);
    run_freely();
    bough_request *unread = submit(job(0, 10, 500));
    assert_reply(submit(job(1, 10, 5)), job(1, 10, 5));
    assert_reply(unread, job(0, 10, 500));
    fill_context_and_stop();
}

TEST(a_full_queue_is_busy_until_a_request_leaves) {
    enum { FULL = 2 + MAX_QUEUED };
    start(64, 2, 2);
    bough_request *requests[FULL];
    for (int i = 0; i < FULL; i++) requests[i] = submit(job(i, 3, 2));
    bough_request_options last = job(FULL - 1, 3, 2);
    bough_error error;
    assert_null(bough_submit(engine, &last, &error));
    assert_error(&error, BOUGH_BUSY, "queue is full");
    bough_request_close(requests[FULL - 1]);
    requests[FULL - 1] = submit(last);
    run_freely();
    for (int i = 0; i < FULL; i++) assert_reply(requests[i], job(i, 3, 2));
    fill_context_and_stop();
}

TEST(a_failed_pass_ends_its_own_requests_only) {
    start(128, 2, 2);
    device->failing_pass = 4;
    bough_request *failed = submit(job(0, 5, 9));
    fake_reach(device, 4);
    bough_request *next = submit(job(1, 5, 9));
    run_freely();
    whole_reply reply = replies_read(failed);
    assert_int_equal(reply.count, 3);
    assert_error(&reply.error, BOUGH_IO, "the device is lost");
    assert_reply(next, job(1, 5, 9));
    fill_context_and_stop();
}

TEST(bad_logits_end_one_request_of_a_pass) {
    start(128, 3, 6);
    bough_request *before = submit(job(0, 5, 9));
    fake_reach(device, 1);
    bough_request *broken = submit((bough_request_options){&(bough_token){FAKE_NAN_TOKEN}, 1});
    bough_request *after = submit(job(1, 5, 9));
    run_freely();
    whole_reply reply = replies_read(broken);
    assert_error(&reply.error, BOUGH_UNSUPPORTED, "NaN");
    assert_reply(before, job(0, 5, 9));
    assert_reply(after, job(1, 5, 9));
    assert_pass(3, 7, 3);
    fill_context_and_stop();
}

TEST(a_prompt_that_fits_is_served_to_the_end_of_the_context) {
    start(100, 1, 2);
    run_freely();
    assert_reply(submit(job(0, 99, INT_MAX)), job(0, 99, 1));
    assert_reply(submit(job(0, 60, 0)), job(0, 60, 40));
    fill_context_and_stop();
}

/* After a prompt of one token, the model says the text a byte at a time, with a control token
 * after its first byte, and then ends its turn. */
static whole_reply recite(const char *text, bough_request_options options) {
    static bough_token script[64];
    int length = 1;
    for (const char *byte = text; *byte; byte++) {
        bough_token token = 0;
        while (!slice_equal(tokenizer_piece(model->vocabulary, token), (slice){byte, 1})) token++;
        script[length++] = token;
        if (byte == text) script[length++] = CONTROL;
    }
    while (length < 64) script[length++] = END_OF_TURN;
    device->script = script;
    options.prompt = prompts;
    options.prompt_count = 1;
    whole_reply reply = replies_read(submit(options));
    device->script = NULL;
    return reply;
}

static void assert_ending(whole_reply reply, const char *text, bough_finish finish, int events,
                          int counted) {
    assert_string_equal(reply.text, text);
    assert_int_equal(reply.finish, finish);
    assert_int_equal(reply.count, events);
    assert_int_equal(reply.usage.reply_tokens, counted);
}

TEST(replies_end_for_the_right_reason) {
    start(64, 1, 1);
    run_freely();
    const char *stops[] = {"bc", "abcd"};
    bough_request_options plain = {0}, stopping = {.stop = stops, .stop_count = 2};
    assert_ending(recite("€ b", stopping), "€ b", BOUGH_FINISH_END, 6, 7);
    assert_ending(recite("x bc and on", stopping), "x ", BOUGH_FINISH_STOP, 5, 5);
    assert_ending(recite("xabc", stopping), "xa", BOUGH_FINISH_STOP, 5, 6);
    assert_ending(recite("", plain), "", BOUGH_FINISH_END, 0, 1);
    plain.max_tokens = 3;
    assert_ending(recite("€", plain), "\xEF\xBF\xBD", BOUGH_FINISH_LENGTH, 3, 3);
    plain.new_text = true; /* this tokenizer adds no space, so none is dropped */
    assert_ending(recite(" ab", plain), " a", BOUGH_FINISH_LENGTH, 3, 3);
    plain.ignore_eos = true; /* the lowest id that ends no turn is the control token */
    assert_ending(recite("", plain), "", BOUGH_FINISH_LENGTH, 3, 3);
    fill_context_and_stop();
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_MALLOC_HOOKS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_MALLOC_HOOKS
#endif
#endif

#ifdef HAS_MALLOC_HOOKS
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *));
static atomic_int allocations;

static void count_allocation(const volatile void *memory, size_t size) {
    allocations += memory && size;
}

static void ignore_free(const volatile void *memory) { (void)memory; }

TEST(decoding_allocates_nothing) {
    start(512, 1, 8);
    engine_set_draft_shape(engine, DRAFT_TREE);
    REQUIRE(__sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_free));
    bough_request_options options = job(0, 5, 400);
    options.stop = (const char *[]){"never said"};
    options.stop_count = 1;
    options.logprobs = true;
    options.top_logprobs = 20;
    options.sampling = (bough_sampling){0.8F, 40, 0.9F, 0.01F, 1.1F, -1, 0.1F};
    bough_request *request = submit(options);
    fake_reach(device, 1);
    assert_true(atomic_exchange(&allocations, 0) > 0);
    fake_reach(device, 350);
    assert_int_equal(allocations, 0);
    bough_request_close(request);
    fill_context_and_stop();
}
#else
TEST(decoding_allocates_nothing) {
    print_message("counting allocations needs a build with BOUGH_SANITIZE\n");
    skip();
}
#endif

int main(void) {
    model = replies_open_model("llama", 1);
    for (size_t i = 0; i < COUNT_OF(prompts); i++) prompts[i] = fake_next(prompts, (int)i);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_prompt_is_cut_by_time_while_a_stream_decodes),
        cmocka_unit_test(a_short_or_urgent_prompt_goes_in_the_next_pass),
        cmocka_unit_test(an_urgent_request_preempts_another_which_loses_no_work),
        cmocka_unit_test(a_flood_of_urgent_requests_starves_nobody),
        cmocka_unit_test(each_request_waits_out_its_own_patience),
        cmocka_unit_test(small_requests_pass_one_that_waits_for_pages_but_not_for_ever),
        cmocka_unit_test(no_more_than_parallel_requests_share_a_pass),
        cmocka_unit_test(closing_stops_a_prefill_within_one_pass),
        cmocka_unit_test(stopping_frees_a_request_closed_in_mid_pass),
        cmocka_unit_test(requests_are_preempted_and_resume_when_pages_run_out),
        cmocka_unit_test(a_mix_of_finished_and_closed_requests_loses_nothing),
        cmocka_unit_test(a_reader_that_does_not_read_holds_nobody_up),
        cmocka_unit_test(a_full_queue_is_busy_until_a_request_leaves),
        cmocka_unit_test(a_failed_pass_ends_its_own_requests_only),
        cmocka_unit_test(bad_logits_end_one_request_of_a_pass),
        cmocka_unit_test(a_prompt_that_fits_is_served_to_the_end_of_the_context),
        cmocka_unit_test(replies_end_for_the_right_reason),
        cmocka_unit_test(decoding_allocates_nothing),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    bough_model_close(model);
    return failed;
}

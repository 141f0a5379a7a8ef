/* The prefix cache in memory. Every reply is checked against the fake device's own definition. */
#include "check.h"
#include "replies.h"
#include "talks.h"

#include "engine/kv_cache/sequence.h"

enum { ROOMY = 4096, PAGE_BYTES = PAGE_TOKENS * sizeof(bough_token) };

static talk_bench bench;
static talk one, other;
static bool stateful; /* the tests run with a state and without */

static void start(int context, int pages) {
    talks_start(&bench, stateful, (bough_engine_options){context, 4}, pages);
    one.length = other.length = 0;
}

static void stop(void) { bough_engine_stop(bench.engine); }

static void add_turn(talk *history, int tokens) {
    talk_say(&bench, history, tokens);
    talk_prompt(history);
}

TEST(a_follow_up_reuses_the_prompt_and_the_reply) {
    start(LONGEST_TALK, ROOMY);
    for (int turn = 0, known = 0; turn < 70; turn++) {
        add_turn(&one, 20 + 7 * turn);
        assert_int_equal(talk_ask(&bench, &one, 1 + turn), known);
        known = one.length + turn; /* a reply's last token is never run */
        talk_add_reply(&one, 1 + turn);
    }
    stop();
}

TEST(the_same_prompt_again_after_a_long_reply) {
    start(4096, ROOMY);
    add_turn(&one, 1000);
    talk_ask(&bench, &one, 500);
    assert_int_equal(talk_ask(&bench, &one, 9), one.length - (stateful ? OPENING : 1));
    stop();
}

TEST(a_dropped_thinking_block_costs_only_what_follows_it) {
    start(4096, ROOMY);
    add_turn(&one, 700);
    talk_ask(&bench, &one, 400);
    one.length -= 2; /* the opening's end, which the template leaves out of past turns */
    int same = one.length;
    one.tokens[one.length++] = 3;
    add_turn(&one, 100);
    assert_int_equal(talk_ask(&bench, &one, 9), stateful ? 700 : same);
    stop();
}

TEST(an_edit_resumes_close_before_it) {
    start(LONGEST_TALK, ROOMY);
    while (one.length < 89000) talk_say(&bench, &one, 250);
    talk_prompt(&one);
    talk_ask(&bench, &one, 2);
    uint64_t kv = (uint64_t)pages_needed(one.length + 2) * PAGE_BYTES;
    uint64_t snapshots =
        (engine_stats(bench.engine).cached_bytes - kv) / (1 + FAKE_STATE_PAGES) / PAGE_BYTES;
    assert_in_range(snapshots, stateful ? 12 : 0, stateful ? 24 : 0);
    static const int CHANGES[] = {88900, 85000, 60000};
    for (size_t i = 0; i < COUNT_OF(CHANGES); i++) {
        int at = CHANGES[i], slack = stateful ? MAX((one.length - at) / 2, 256) : 0;
        one.tokens[at] = 3;
        assert_in_range(talk_ask(&bench, &one, 2), at - slack, at);
    }
    stop();
}

TEST(an_edited_last_message_resumes_at_its_start) {
    static const int LENGTHS[] = {5, 40, 200, 1500};
    for (size_t i = 0; i < 2 * COUNT_OF(LENGTHS); i++) {
        start(8192, ROOMY);
        /* The history either arrives at once, or has grown turn by turn. */
        bool grown = i % 2;
        for (int turn = 0; turn < 6; turn++) {
            add_turn(&one, 50);
            if (grown) talk_ask(&bench, &one, 20);
            talk_add_reply(&one, 20);
        }
        int begin = one.length;
        add_turn(&one, LENGTHS[i / 2]);
        talk_ask(&bench, &one, 30);
        for (bough_token edit = 3; edit < 5; edit++) {
            one.tokens[begin + 2] = edit;
            /* A reply's own snapshot lacks its last token and the end of its turn. */
            assert_in_range(talk_ask(&bench, &one, 30), begin - 2 * grown, begin + 2);
        }
        stop();
    }
}

TEST(a_long_conversation_keeps_few_snapshots) {
    start(LONGEST_TALK, ROOMY);
    for (int turn = 0; turn < 150; turn++) {
        add_turn(&one, 150);
        talk_ask(&bench, &one, 20);
        talk_add_reply(&one, 20);
    }
    bough_engine *engine = bench.engine;
    other = one;
    other.tokens[20000] = 3;
    uint64_t pages = engine_stats(engine).cached_bytes / PAGE_BYTES;
    assert_true(pages <=
                (uint64_t)pages_needed(one.length) + stateful * 24 * (1 + FAKE_STATE_PAGES));
    assert_in_range(talk_ask(&bench, &other, 1), 20000 - stateful * 3200, 20000);
    stop();
}

TEST(conversations_share_a_system_prompt) {
    start(8192, ROOMY);
    talk_say(&bench, &one, 3000);
    other = one;
    add_turn(&one, 2000);
    other.tokens[other.length++] = 3;
    add_turn(&other, 30);
    talk_ask(&bench, &one, 5);
    assert_int_equal(talk_ask(&bench, &other, 5), 3000);
    stop();
}

TEST(a_place_where_prompts_part_is_remembered) {
    start(8192, ROOMY);
    add_turn(&one, 3000);
    int cached = 0;
    for (int i = 0; i < 3; i++) {
        one.tokens[1234] = 5 + i;
        cached = talk_ask(&bench, &one, 5);
    }
    assert_int_equal(cached, 1234);
    stop();
}

TEST(requests_that_arrive_together_prefill_their_prefix_once) {
    start(8192, ROOMY);
    static talk all[4];
    bough_request *requests[COUNT_OF(all)];
    talk_say(&bench, &one, 2000);
    fake_allow(bench.device, 0);
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        all[i] = one;
        add_turn(&all[i], 100 - (int)i);
        bough_request_options options = talk_request(&all[i], 9);
        requests[i] = replies_submit(bench.engine, &options);
    }
    fake_allow(bench.device, INT32_MAX);
    int read = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        bough_request_options options = talk_request(&all[i], 9);
        read += all[i].length - fake_check_reply(requests[i], &options).cached_tokens;
    }
    assert_int_equal(bench.device->total_rows, read + 4 * 8);
    assert_in_range(read, 2400, 2410 + 3 * PAGE_TOKENS);
    stop();
}

TEST(a_cancelled_prefill_is_not_lost) {
    start(8192, ROOMY);
    add_turn(&one, 5000);
    bough_request_options options = talk_request(&one, 5);
    fake_allow(bench.device, 0);
    bough_request *request = replies_submit(bench.engine, &options);
    fake_reach(bench.device, 4);
    int done = bench.device->total_rows;
    bough_request_close(request);
    fake_allow(bench.device, INT32_MAX);
    assert_int_equal(talk_ask(&bench, &one, 5), done);
    stop();
}

TEST(another_conversation_and_no_cache_get_nothing_and_leave_nothing) {
    start(4096, ROOMY);
    add_turn(&one, 600);
    other = one;
    other.tokens[0] = 3;
    talk_ask(&bench, &one, 5);
    bough_request_options asked[] = {talk_request(&one, 5), talk_request(&other, 5)};
    for (size_t i = 0; i < COUNT_OF(asked); i++) {
        asked[i].no_cache = true;
        bough_usage usage = fake_check_reply(replies_submit(bench.engine, &asked[i]), &asked[i]);
        assert_int_equal(usage.cached_tokens, 0);
    }
    assert_int_equal(talk_ask(&bench, &other, 5), 0);
    stop();
}

TEST(the_least_recent_conversation_goes_first) {
    static talk third;
    start(1024, stateful ? 45 : 22);
    talk *all[] = {&one, &other, &third};
    third.length = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++) add_turn(all[i], 600);
    talk_ask(&bench, &one, 5);
    talk_ask(&bench, &other, 5);
    talk_ask(&bench, &one, 5);
    talk_ask(&bench, &third, 5);
    assert_true(talk_ask(&bench, &one, 5) >= 600);
    assert_true(talk_ask(&bench, &other, 5) < 600);
    stop();
}

TEST(a_conversation_as_large_as_the_pool_is_served) {
    start(640, 10);
    add_turn(&one, 626);
    talk_ask(&bench, &one, 10);
    /* There is no room for a snapshot; a last page that is its own source is copied in place. */
    assert_int_equal(talk_ask(&bench, &one, 10), stateful ? 0 : 629);
    stop();
}

/* A bare cache of 64 pages, in which a running sequence has filled 20. */
static kv_sequence fill_bare_cache(cache_store *cache) {
    static int32_t pages[20];
    static cache_mark marks[COUNT_OF(one.tokens)];
    start(4096, 64);
    stop();
    bough_error error;
    const kv_cache_config config = model_kv_cache_config(bench.model);
    REQUIRE_OK(cache_open(cache, &config, 64, 1, &error), error);
    talk_say(&bench, &one, 20 * PAGE_TOKENS);
    for (int i = 0; i < one.length; i++) marks[i] = one.tokens[i];
    kv_sequence sequence = {one.tokens, marks, .kv.pages = pages};
    sequence_start(cache, &sequence, one.length);
    assert_true(sequence_cover(cache, &sequence, one.length));
    sequence.computed = one.length;
    sequence_advance(cache, &sequence);
    return sequence;
}

TEST(cached_pages_make_way_for_a_tower_only_when_it_is_needed) {
    cache_store cache;
    kv_sequence sequence = fill_bare_cache(&cache);
    sequence_stop(&cache, &sequence, false);
    cache.loan = 52;
    assert_int_equal(cache_available(&cache), 12);
    assert_true(cache_free_pages(&cache, 12));
    assert_int_equal(radix_find(&cache.tree, sequence.marks, one.length).length, one.length);
    cache_recall_loan(&cache);
    assert_int_equal(bench.device->discarded, 8);
    cache_fit_system(&cache, UINT32_MAX, 0);
    assert_true(cache_free_pages(&cache, 2));
    assert_int_equal(radix_find(&cache.tree, sequence.marks, one.length).length, 10 * PAGE_TOKENS);
    cache_close(&cache);
}

TEST(the_cache_shrinks_when_the_system_runs_short) {
    cache_store cache;
    kv_sequence sequence = fill_bare_cache(&cache);
    cache_fit_system(&cache, 0, UINT32_MAX);
    assert_int_equal(cache.pool.free_count, 44); /* what runs is left alone */
    sequence_stop(&cache, &sequence, false);
    cache_fit_system(&cache, 1000, 1000 + 5 * PAGE_BYTES);
    assert_int_equal(radix_find(&cache.tree, sequence.marks, one.length).length, 15 * PAGE_TOKENS);
    assert_int_equal(bench.device->discarded, 5);
    cache_close(&cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_follow_up_reuses_the_prompt_and_the_reply),
        cmocka_unit_test(the_same_prompt_again_after_a_long_reply),
        cmocka_unit_test(a_dropped_thinking_block_costs_only_what_follows_it),
        cmocka_unit_test(an_edit_resumes_close_before_it),
        cmocka_unit_test(an_edited_last_message_resumes_at_its_start),
        cmocka_unit_test(a_long_conversation_keeps_few_snapshots),
        cmocka_unit_test(conversations_share_a_system_prompt),
        cmocka_unit_test(a_place_where_prompts_part_is_remembered),
        cmocka_unit_test(requests_that_arrive_together_prefill_their_prefix_once),
        cmocka_unit_test(a_cancelled_prefill_is_not_lost),
        cmocka_unit_test(another_conversation_and_no_cache_get_nothing_and_leave_nothing),
        cmocka_unit_test(the_least_recent_conversation_goes_first),
        cmocka_unit_test(a_conversation_as_large_as_the_pool_is_served),
        cmocka_unit_test(cached_pages_make_way_for_a_tower_only_when_it_is_needed),
        cmocka_unit_test(the_cache_shrinks_when_the_system_runs_short),
    };
    int failed = cmocka_run_group_tests_name("dense", tests, NULL, NULL);
    stateful = true;
    failed += cmocka_run_group_tests_name("with a state", tests, NULL, NULL);
    bough_model_close(bench.model);
    return failed;
}

/* The page pool and the prefix cache on a fake back end, with no model and no engine. The fake's
 * next token depends on every slot of the path, so it is right only if the restored pages are. */
#include "check.h"
#include "fake_device.h"

#include "base/clock.h"
#include "base/folder.h"
#include "engine/kv_cache/sequence.h"

#include <sched.h>
#include <stdlib.h>

enum { VOCABULARY = 400, PAGES = 32, PROMPT = 200, MESSAGE_END = 2, PATIENCE_SECONDS = 120 };

static fake_device *device;
static cache_store cache;
static bough_token path[PROMPT];

static void ignore(void *context) { (void)context; }

/* `folder` may be NULL, for a cache that stays in memory. */
static void open_cache(bool stateful, const char *folder, uint64_t fingerprint) {
    static bough_token stop = MESSAGE_END;
    device = fake_open(VOCABULARY, stateful);
    const kv_cache_config config = {.device = &device->base,
                                    .stops = {.items = &stop, .count = 1},
                                    .fingerprint = fingerprint,
                                    .vocabulary = VOCABULARY};
    bough_error error;
    REQUIRE_OK(cache_open(&cache, &config, PAGES, 1, &error), error);
    if (folder) cache_open_disk(&cache, folder, 0, (callback){ignore});
    REQUIRE_OK(!folder || cache.disk, cache.why_no_disk);
    for (int i = 0; i < PROMPT; i++) path[i] = 10 + i;
}

static void close_cache(void) {
    cache_close(&cache);
    device->base.close(&device->base);
}

static void wait_for_disk(kv_sequence *sequence) {
    double deadline = clock_seconds() + PATIENCE_SECONDS;
    /* A sequence stops waiting for a slow look-up, but this test needs the answer. */
    while (sequence_ready(&cache, sequence, PROMPT) != SEQUENCE_READY ||
           (sequence->on_disk == NO_ANSWER && !sequence->computed)) {
        REQUIRE(clock_seconds() < deadline);
        cache_poll(&cache);
        sched_yield();
        finder_collect(&cache.disk->finding);
        sequence_finish_load(&cache, sequence, PROMPT);
    }
}

static void run_chunk(kv_sequence *sequence) {
    int first = sequence->computed, count = sequence_rows_allowed(sequence, PROMPT);
    assert_true(sequence_cover(&cache, sequence, first + count));
    batch_row rows[PROMPT];
    for (int i = 0; i < count; i++)
        rows[i] =
            (batch_row){.token = path[first + i], .parent = i - 1, .wants_logits = i == count - 1};
    const batch_sequence where = {first, sequence->kv.pages, sequence->kv.state, .settled = true};
    const batch work = {.rows = rows, .row_count = count, .sequences = &where, .sequence_count = 1};
    bough_error error;
    const float *logits = device->base.run(&device->base, &work, &error);
    REQUIRE_OK(logits, error);
    assert_true(logits[fake_next(path, first + count)] > 0);
    device->base.commit(&device->base, &work, count - 1);
    sequence->computed += count;
    sequence_advance(&cache, sequence);
}

/* Prefills `path`, and returns how many of its tokens came from the cache. */
static int prefill(void) {
    int32_t pages[PAGES];
    cache_mark marks[PROMPT];
    for (int i = 0; i < PROMPT; i++) marks[i] = path[i];
    kv_sequence sequence = {.path = path, .marks = marks, .prompt = PROMPT, .kv.pages = pages};
    sequence_start(&cache, &sequence, PROMPT);
    if (cache.disk) wait_for_disk(&sequence);
    int cached = sequence.computed;
    while (sequence.computed < PROMPT) run_chunk(&sequence);
    sequence_stop(&cache, &sequence, true);
    assert_int_equal(cache_available(&cache), PAGES);
    return cached;
}

TEST(a_prompt_resumes_where_it_leaves_the_cached_one) {
    open_cache(false, NULL, 0);
    assert_int_equal(prefill(), 0);
    assert_int_equal(prefill(), PROMPT - 1);
    path[150] = 7;
    assert_int_equal(prefill(), 150);
    close_cache();
}

TEST(a_state_is_restored_from_the_snapshot_after_a_stop_token) {
    open_cache(true, NULL, 0);
    path[99] = MESSAGE_END;
    assert_int_equal(prefill(), 0);
    path[150] = 7;
    assert_int_equal(prefill(), 100);
    close_cache();
}

TEST(pages_on_disk_serve_only_the_same_fingerprint) {
    char folder[] = "/tmp/bough-cache-XXXXXX";
    REQUIRE(mkdtemp(folder));
    const struct {
        uint64_t fingerprint;
        int cached;
    } starts[] = {{1, 0}, {2, 0}, {1, PROMPT / PAGE_TOKENS * PAGE_TOKENS}};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        open_cache(false, folder, starts[i].fingerprint);
        assert_int_equal(prefill(), starts[i].cached);
        close_cache();
    }
    uint64_t freed = 0;
    bough_error error;
    REQUIRE_OK(folder_remove(folder, &freed, &error), error);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_resumes_where_it_leaves_the_cached_one),
        cmocka_unit_test(a_state_is_restored_from_the_snapshot_after_a_stop_token),
        cmocka_unit_test(pages_on_disk_serve_only_the_same_fingerprint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

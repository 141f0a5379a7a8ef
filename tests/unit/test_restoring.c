/* Loads from disk among other requests. The tests take the place of the engine's thread, so that
 * they decide when a load has ended. */
#include "check.h"
#include "replies.h"
#include "talks.h"

#include "base/folder.h"
#include "engine/pass.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { CONTEXT = 4096 };

static talk_bench bench;
static talk one, other, third;
static char folder[] = "/tmp/bough-cache-XXXXXX";
static cache_store cache;
static scheduler queue;
static pass current;

static void say(talk *history, int tokens) {
    talk_say(&bench, history, tokens);
    talk_prompt(history);
}

static void put_on_disk(const talk *history) {
    talks_start(&bench, true, (bough_engine_options){CONTEXT, .cache_folder = folder}, 1024);
    talk_ask(&bench, history, 1);
    bough_engine_stop(bench.engine);
}

static void ignore(void *context) { (void)context; }

static void start(int pages) {
    const bough_model *model = bench.model;
    bough_error error;
    const kv_cache_config config = model_kv_cache_config(model);
    REQUIRE_OK(cache_open(&cache, &config, pages, 4, &error), error);
    cache_open_disk(&cache, folder, 0, (callback){ignore});
    REQUIRE_OK(cache.disk, cache.why_no_disk);
    queue = (scheduler){&cache, 4};
    current = (pass){model, &cache};
    REQUIRE_OK(sampler_open(&current.picker, model->info.vocabulary, &model->tokens.unused,
                            &model->tokens.stops, &error),
               error);
}

static bough_request *add(const talk *history, int reply, int priority) {
    bough_request_options options = talk_request(history, reply);
    options.priority = priority;
    bough_error error;
    bough_request *request = request_new(bench.model, CONTEXT, &options, &error);
    REQUIRE_OK(request, error);
    scheduler_add(&queue, request);
    return request;
}

static void run_planned(bool has_work) {
    if (!has_work) return;
    pass_run(&current);
    scheduler_account(&queue, &current.plan, 0.1);
}

/* Plans again once the disk has answered any look-up. A load that it starts has ended by the next.
 */
static void next_pass(void) {
    bool has_work = scheduler_plan(&queue, &current.plan);
    if (cache.disk->finding.job_count) {
        run_planned(has_work);
        finder_send(&cache.disk->finding);
        background_job_wait(&cache.disk->finding.searcher);
        has_work = scheduler_plan(&queue, &current.plan);
    }
    run_planned(has_work);
    for (int i = 0; i < LOADER_THREADS; i++)
        background_job_wait(&cache.disk->loading.readers[i].thread);
}

/* Runs every request to its end, and checks its reply. */
static void finish(void) {
    while (queue.count) {
        for (int i = queue.count - 1; i >= 0; i--) {
            bough_request *request = queue.requests[i];
            if (!request->over) continue;
            assert_int_equal(request->length, request->limit);
            for (int at = request->usage.prompt_tokens; at < request->length; at++)
                assert_int_equal(request->path[at], fake_next(request->path, at));
            scheduler_remove(&queue, i);
            request_free(request);
        }
        next_pass();
    }
    sampler_close(&current.picker);
    cache_close(&cache);
}

TEST(an_urgent_request_does_not_wait_for_a_load_that_has_ended) {
    say(&one, 1000);
    say(&other, 1000);
    say(&third, 4000);
    put_on_disk(&one);
    put_on_disk(&other);
    start(1024);
    bough_request *batch_job = add(&one, 50, 1);
    next_pass();
    assert_true(batch_job->sequence.loading);
    add(&third, 1, 0);
    bough_request *chat = add(&other, 1, -1);
    next_pass();
    next_pass();
    assert_true(chat->over);
    assert_int_equal(chat->usage.cached_tokens, 1000);
    finish();
}

static void spoil_snapshots(void) {
    path_list names = {0};
    bough_error error;
    REQUIRE_OK(folder_files(folder, &names, &error), error);
    for (size_t i = 0; i < names.count; i++) {
        char path[PATH_BYTES];
        REQUIRE(path_format(path, &error, "%s/%s", folder, names.items[i]));
        if (!strstr(path, ".state")) continue;
        int descriptor = open(path, O_WRONLY);
        REQUIRE(descriptor >= 0 && lseek(descriptor, -4, SEEK_END) > 0);
        REQUIRE(write(descriptor, "torn", 4) == 4);
        close(descriptor);
    }
    path_list_free(&names);
}

/* While it loads, a request shares a stream's pages. When that fails it needs pages of its own
 * after all, and by then they have gone to another. */
TEST(a_failed_load_does_not_count_on_pages_that_it_gave_up) {
    say(&one, 280);
    say(&other, 280);
    put_on_disk(&one);
    start(10);
    add(&one, 30, 0);
    next_pass();
    next_pass();
    cache_fit_system(&cache, 0, UINT32_MAX); /* its snapshot is on disk alone */
    spoil_snapshots();
    bough_request *again = add(&one, 1, 0);
    next_pass();
    assert_true(again->sequence.loading);
    other.length = 3 * PAGE_TOKENS + 1;
    add(&other, 1, 0);
    queue.timing = (prefill_chunking){.step = 1, .step_trusted_for = 100, .row = {0.001}};
    finish();
}

static int empty_folder(void **state) {
    (void)state;
    bough_error error;
    uint64_t freed = 0;
    one.length = other.length = third.length = 0;
    return folder_remove(folder, &freed, &error) ? 0 : -1;
}

int main(void) {
    if (!mkdtemp(folder)) return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(an_urgent_request_does_not_wait_for_a_load_that_has_ended,
                               empty_folder),
        cmocka_unit_test_setup(a_failed_load_does_not_count_on_pages_that_it_gave_up, empty_folder),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    bough_model_close(bench.model);
    return failed - empty_folder(NULL);
}

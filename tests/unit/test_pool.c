/* The thread pool, judged by counts and never by time. */
#include "check.h"

#include "../random.h"

#include "base/pool.h"

#include <sched.h>
#include <time.h>

static void before_shared_line(const void *address);
#define BEFORE_SHARED_LINE before_shared_line
#include "base/task_tree.c" /* NOLINT(bugprone-suspicious-include): compiled with that hook */

enum { MAX_TASKS = 1500, MAX_THREADS = 128 };

#define WAIT_UNTIL(condition)                                                                      \
    while (!(condition)) nanosleep(&(struct timespec){0, 200000}, NULL)

static void (*at_shared_line)(const void *address); /* changes only while no pool is open */

static void before_shared_line(const void *address) {
    if (at_shared_line) at_shared_line(address);
}

static pool *open_pool(int threads, void (*hook)(const void *address)) {
    bough_error error;
    at_shared_line = hook;
    pool *workers = pool_open(threads, &error);
    REQUIRE_OK(workers, error);
    return workers;
}

/* Not atomic, so that ThreadSanitizer checks that the pool orders these writes. */
typedef struct {
    int runs[MAX_TASKS], worker[MAX_TASKS];
} tally;

static void count_run(void *context, int index, int worker) {
    tally *seen = context;
    seen->runs[index]++;
    seen->worker[index] = worker;
}

static void check_loop(pool *workers, int count, int limit) {
    tally seen = {{0}};
    pool_run(workers, count, count_run, &seen);
    for (int i = 0; i < count; i++)
        REQUIRE(seen.runs[i] == 1 && seen.worker[i] < MIN(count, limit));
    REQUIRE(seen.runs[count] == 0);
}

/* Mixes the threads' steps even on one core. */
static void yield_at_times(const void *address) {
    static _Thread_local uint64_t seed;
    seed += (uintptr_t)address;
    if (random_below(&seed, 16) == 0) sched_yield();
}

TEST(runs_each_task_once_within_the_limit) {
    static const int THREADS[] = {1, 2, 3, 8, 9, 65, MAX_THREADS};
    uint64_t seed = 1;
    for (size_t i = 0; i < 2 * COUNT_OF(THREADS); i++) {
        int threads = THREADS[i / 2], limit = threads, loops = i % 2 ? 40 : 1000 / threads + 40;
        pool *workers = open_pool(threads, i % 2 ? yield_at_times : NULL);
        for (int loop = 0; loop < loops; loop++) {
            if (loop % 8 == 7) pool_limit(workers, limit = 1 + random_below(&seed, 2 * threads));
            check_loop(workers, random_below(&seed, loop % 2 ? MAX_TASKS : 2 * threads),
                       MIN(limit, threads));
        }
        pool_close(workers);
    }
}

/* ---- Sleep ---- */

typedef struct {
    atomic_int arrived;
    int expected;
} meeting;

/* Ends only if as many workers as tasks take part. */
static void meet(void *context, int index, int worker) {
    (void)index, (void)worker;
    meeting *all = context;
    all->arrived++;
    WAIT_UNTIL(all->arrived == all->expected);
}

static uint64_t wakeups_for(pool *workers, int threads, int count, pool_task *task, void *context) {
    WAIT_UNTIL(pool_count_sleep(workers).asleep == threads - 1);
    uint64_t before = pool_count_sleep(workers).wakeups;
    pool_run(workers, count, task, context);
    return pool_count_sleep(workers).wakeups - before;
}

TEST(wakes_only_the_workers_that_a_loop_needs) {
    enum { THREADS = 70 };
    static tally seen;
    pool *workers = open_pool(THREADS, NULL);
    static const int COUNTS[] = {1, 2, 5, 66};
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        meeting all = {.expected = COUNTS[i]};
        assert_int_equal(wakeups_for(workers, THREADS, COUNTS[i], meet, &all), COUNTS[i] - 1);
    }
    pool_limit(workers, 3);
    assert_int_equal(wakeups_for(workers, THREADS, MAX_TASKS, count_run, &seen), 2);
    pool_close(workers);
}

TEST(workers_past_the_limit_fall_asleep_while_loops_run) {
    pool *workers = open_pool(4, NULL);
    pool_run(workers, 4, meet, &(meeting){.expected = 4});
    pool_limit(workers, 2);
    while (pool_count_sleep(workers).asleep < 2) check_loop(workers, 100, 2);
    pool_limit(workers, 4);
    pool_run(workers, 4, meet, &(meeting){.expected = 4});
    pool_close(workers);
}

/* ---- Stopped workers ---- */

static _Thread_local bool is_caller;
static atomic_bool holding;
static atomic_int held;

static void hold_workers(const void *address) {
    (void)address;
    if (is_caller || !holding) return;
    held++;
    WAIT_UNTIL(!holding);
}

static void await_held(void *context, int index, int worker) {
    (void)index, (void)worker;
    WAIT_UNTIL(held == *(const int *)context);
}

/* The workers stop when they have joined a loop, and go on in the middle of a much later one. */
TEST(stopped_workers_hold_up_no_loop) {
    enum { THREADS = 12 };
    is_caller = true;
    holding = true;
    pool *workers = open_pool(THREADS, hold_workers);
    pool_run(workers, THREADS, await_held, &(int){THREADS - 1});
    for (int count = 0; count < 200; count++) check_loop(workers, count, 1);
    holding = false;
    for (int count = 0; count < 200; count++) check_loop(workers, count, THREADS);
    pool_close(workers);
}

/* ---- One thread that plays every worker ---- */

typedef struct {
    task_tree *tree;
    task_loop loop;
    int playing, touches[1024], order[MAX_TASKS], ran;
} stage;

static stage play;

static void count_touch(const void *address) {
    (void)address;
    play.touches[play.playing]++;
}

static void start_play(int workers, int count, pool_task *task) {
    bough_error error;
    at_shared_line = count_touch;
    play = (stage){task_tree_open(workers, &error), {1, 0, count, workers, task}};
    REQUIRE_OK(play.tree, error);
}

/* Each worker's last task lasts until all the later workers have run theirs. */
static void start_next_worker(void *context, int index, int worker) {
    (void)context;
    int each = play.loop.count / play.loop.workers;
    assert_int_equal(index, play.ran++);
    assert_int_equal(worker, index / each);
    if (play.ran % each || play.ran == play.loop.count) return;
    task_tree_work(play.tree, &play.loop, ++play.playing);
    play.playing = worker;
    assert_false(task_tree_done(play.tree, &play.loop));
}

TEST(an_even_loop_touches_few_lines) {
    static const int WORKERS[] = {2, 8, 64, 128, 600}, LEVELS[] = {1, 1, 2, 3, 4};
    for (size_t i = 0; i < COUNT_OF(WORKERS); i++) {
        start_play(WORKERS[i], 20 * WORKERS[i], start_next_worker);
        task_tree_work(play.tree, &play.loop, 0);
        /* Its range; at most two marks and a look at each level; the check in its task. */
        for (int worker = 0; worker < WORKERS[i]; worker++)
            assert_in_range(play.touches[worker], 1, 1 + 3 * LEVELS[i] + 1);
        assert_int_equal(play.ran, play.loop.count);
        assert_true(task_tree_done(play.tree, &play.loop));
        free(play.tree);
    }
}

static void note_order(void *context, int index, int worker) {
    (void)context, (void)worker;
    play.order[play.ran++] = index;
}

TEST(a_lone_worker_starts_with_its_own_range_and_a_late_one_runs_nothing) {
    start_play(MAX_THREADS, 10 * MAX_THREADS, note_order);
    task_tree_work(play.tree, &play.loop, 77);
    assert_int_equal(play.ran, 10 * MAX_THREADS);
    for (int i = 0; i < 20; i++) assert_int_equal(play.order[i], 770 + i);
    assert_true(task_tree_done(play.tree, &play.loop));

    const task_loop next = {2, 10 * (uint64_t)MAX_THREADS, 30, 3, note_order};
    play.ran = 0;
    for (int worker = 0; worker < MAX_THREADS; worker++)
        task_tree_work(play.tree, &play.loop, worker);
    assert_int_equal(play.ran, 0);
    assert_false(task_tree_done(play.tree, &next));
    task_tree_work(play.tree, &next, 2);
    task_tree_work(play.tree, &play.loop, 1);
    assert_int_equal(play.ran, 30);
    assert_true(task_tree_done(play.tree, &next));
    free(play.tree);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_each_task_once_within_the_limit),
        cmocka_unit_test(wakes_only_the_workers_that_a_loop_needs),
        cmocka_unit_test(workers_past_the_limit_fall_asleep_while_loops_run),
        cmocka_unit_test(stopped_workers_hold_up_no_loop),
        cmocka_unit_test(an_even_loop_touches_few_lines),
        cmocka_unit_test(a_lone_worker_starts_with_its_own_range_and_a_late_one_runs_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "check.h"

#include "base/pool.h"

#include <time.h>

enum { MAX_TASKS = 100, THREADS = 9 };

typedef struct {
    int runs[MAX_TASKS], worker[MAX_TASKS];
} tally;

static void count_run(void *context, int index, int worker) {
    tally *seen = context;
    seen->runs[index]++;
    seen->worker[index] = worker;
}

TEST(runs_each_task_once_whether_workers_spin_or_sleep) {
    bough_error error;
    pool *workers = pool_open(THREADS, &error);
    REQUIRE_OK(workers, error);
    for (int round = 0; round < 3000; round++) {
        if (round % 1000 == 0) nanosleep(&(struct timespec){0, 100000000}, NULL);
        tally seen = {{0}};
        int count = round % (MAX_TASKS + 1);
        pool_run(workers, count, count_run, &seen);
        for (int i = 0; i < MAX_TASKS; i++) {
            assert_int_equal(seen.runs[i], i < count);
            assert_in_range(seen.worker[i], 0, THREADS - 1);
        }
    }
    pool_close(workers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_each_task_once_whether_workers_spin_or_sleep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

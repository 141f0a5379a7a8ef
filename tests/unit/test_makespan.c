/* The loop report's model of the pool, on loops small enough to schedule by hand. */
#include "check.h"

#include "base/numbers.h"
#include "bench/loops.h"

#define MAKESPAN(threads, ...)                                                                     \
    (int)loops_makespan((const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__})),  \
                        threads)

TEST(equal_tasks_take_whole_rounds) {
    assert_int_equal(MAKESPAN(1, 2, 2, 2), 6);
    assert_int_equal(MAKESPAN(2, 2, 2, 2), 4);
    assert_int_equal(MAKESPAN(3, 2, 2, 2), 2);
    assert_int_equal(MAKESPAN(32, 2, 2, 2), 2);
}

TEST(an_idle_thread_takes_waiting_tasks_but_none_is_reordered) {
    assert_int_equal(MAKESPAN(2, 5, 1, 1, 1, 1, 1), 5);
    assert_int_equal(MAKESPAN(2, 1, 1, 5, 1, 1, 1), 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_tasks_take_whole_rounds),
        cmocka_unit_test(an_idle_thread_takes_waiting_tasks_but_none_is_reordered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

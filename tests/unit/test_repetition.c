#include "check.h"

#include "bench/repetition.h"

enum { MOST = 400 };

/* `fresh` tokens that all differ, of which the last `period` then come again for `copied` more. */
static bool loops(int fresh, int period, int copied, int after) {
    bough_token tokens[MOST];
    int count = fresh + copied + after;
    for (int i = 0; i < count; i++)
        tokens[i] = i >= fresh && i < fresh + copied ? tokens[i - period] : i;
    return has_repetition(tokens, count);
}

TEST(a_stretch_that_comes_again_at_once_is_repetition) {
    assert_true(loops(10, 1, 24, 0));
    assert_true(loops(50, 7, 24, 30));
    assert_true(loops(100, 90, 90, 30));
}

TEST(a_long_copy_that_is_cut_off_is_repetition) {
    assert_true(loops(200, 150, 64, 0));
    assert_false(loops(200, 150, 63, 0));
}

TEST(short_runs_and_quotations_are_not) {
    assert_false(loops(0, 1, 0, 0));
    assert_false(loops(300, 1, 0, 0));
    assert_false(loops(10, 1, 23, 5));
    assert_false(loops(200, 150, 100, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stretch_that_comes_again_at_once_is_repetition),
        cmocka_unit_test(a_long_copy_that_is_cut_off_is_repetition),
        cmocka_unit_test(short_runs_and_quotations_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

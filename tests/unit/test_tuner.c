/* The tuner, on simulated machines whose best settings are known and whose times are noisy. */
#include "../random.h"
#include "check.h"

#include "plan/tuner.h"

#include <math.h>

enum { LAYERS = 32, MIB = 1 << 20, MOST_PASSES = 400 };

typedef struct {
    matmul_setting best; /* each knob that differs from a nonnegative value here costs 8% */
    uint64_t seed;
    double spent, least; /* seconds, and what they would be under the best setting */
} machine;

static const matmul_setting INDIFFERENT = {{-1, -1, -1, -1, -1, -1}};

/* The machine's speed swings by 2x from pass to pass and by 4% within one. One matmul in 30 is
 * interrupted, and every fourth layer is slower. */
static void run_pass(tuner *self, machine *on, weight_type type, int rows) {
    double speed = 1.5 + 0.5 * random_signed(&on->seed);
    for (int i = 0; i < 2 * LAYERS; i++) {
        matmul_shape shape = {type, .rows = rows, .bytes = i % 2 ? 20 * MIB : 3 * MIB};
        matmul_trial trial = tuner_begin(self, shape);
        double seconds =
            1e-10 * (double)shape.bytes * speed * (1 + 0.04 * random_signed(&on->seed));
        if (random_below(&on->seed, 30) == 0) seconds *= 5;
        if (i / 2 % 4 == 3) seconds *= 1.05;
        on->least += seconds;
        for (knob which = 0; which < KNOB_COUNT; which++)
            if (on->best.knobs[which] >= 0 && trial.setting.knobs[which] != on->best.knobs[which])
                seconds *= 1.08;
        on->spent += seconds;
        tuner_end(self, &trial, seconds);
    }
}

static int settle(tuner *self, machine *on, weight_type type, int rows) {
    int passes = 0;
    do {
        run_pass(self, on, type, rows);
        assert_true(++passes < MOST_PASSES);
    } while (tuner_is_searching(self, rows));
    return passes;
}

static tuner *open_tuner(int threads) {
    bough_error error;
    tuner *self = tuner_open(threads, &error);
    assert_non_null(self);
    return self;
}

static matmul_setting chosen(const tuner *self, weight_type type, int rows) {
    tuner_choice choice = {0};
    for (int cursor = 0; tuner_next_choice(self, &cursor, &choice);)
        if (choice.type == type && choice.least_rows <= rows && rows <= choice.most_rows)
            return choice.setting;
    fail();
    return choice.setting;
}

static machine machine_with(uint64_t seed, knob first, int one, knob second, int other) {
    machine made = {INDIFFERENT, seed};
    made.best.knobs[first] = one;
    made.best.knobs[second] = other;
    return made;
}

static bool has_found(const tuner *self, const machine *on, weight_type type, int rows) {
    matmul_setting found = chosen(self, type, rows);
    for (knob which = 0; which < KNOB_COUNT; which++)
        if (on->best.knobs[which] >= 0 && found.knobs[which] != on->best.knobs[which]) return false;
    return true;
}

TEST(finds_each_types_and_row_counts_best_setting_through_noise) {
    enum { SEEDS = 20 };
    int found = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        tuner *self = open_tuner(32);
        machine decode = machine_with(seed, KNOB_PREFETCH, 0, KNOB_STREAMS, 4);
        machine other = machine_with(seed, KNOB_PREFETCH, 2048, KNOB_QUARTERS, 2);
        machine prefill = machine_with(seed, KNOB_TILE, 16, KNOB_BAND, 32);
        settle(self, &decode, TYPE_Q4_K, 1);
        settle(self, &other, TYPE_Q8_0, 1);
        settle(self, &prefill, TYPE_Q4_K, 512);
        found += has_found(self, &decode, TYPE_Q4_K, 1) + has_found(self, &other, TYPE_Q8_0, 1) +
                 has_found(self, &prefill, TYPE_Q4_K, 512);
        tuner_close(self);
    }
    assert_true(found >= 3 * SEEDS * 9 / 10);
}

TEST(costs_little_where_the_usual_setting_is_best) {
    tuner *self = open_tuner(2);
    machine on = machine_with(1, KNOB_PREFETCH, 8192, KNOB_STREAMS, 1);
    assert_true(settle(self, &on, TYPE_Q4_K, 1) < 16);
    for (int pass = 0; pass < 5000; pass++) run_pass(self, &on, TYPE_Q4_K, 1);
    assert_true(has_found(self, &on, TYPE_Q4_K, 1));
    assert_true(on.spent < 1.002 * on.least);
    tuner_close(self);
}

TEST(follows_a_machine_that_changes) {
    tuner *self = open_tuner(2);
    machine before = machine_with(1, KNOB_PREFETCH, 0, KNOB_STREAMS, 1);
    machine after = machine_with(2, KNOB_PREFETCH, 16384, KNOB_STREAMS, 2);
    settle(self, &before, TYPE_Q4_K, 1);
    for (int pass = 0; pass < 4000; pass++) run_pass(self, &after, TYPE_Q4_K, 1);
    assert_true(has_found(self, &after, TYPE_Q4_K, 1));
    tuner_close(self);
}

TEST(a_restored_choice_needs_no_search_and_bad_numbers_change_nothing) {
    tuner *first = open_tuner(2), *second = open_tuner(2);
    machine on = machine_with(1, KNOB_PREFETCH, 0, KNOB_STREAMS, 2);
    settle(first, &on, TYPE_Q4_K, 1);
    double numbers[MAX_TUNER_NUMBERS];
    size_t count = tuner_save(first, numbers);
    assert_true(count > 0 && !tuner_restore(second, numbers, count - 1));
    static const double bad[] = {NAN, INFINITY, 0.5, -1e9, 1e9};
    for (size_t i = 0; i < count; i++) {
        double sound = numbers[i];
        for (size_t j = 0; j < sizeof bad / sizeof *bad; j++) {
            numbers[i] = bad[j];
            assert_false(tuner_restore(second, numbers, count));
        }
        numbers[i] = sound;
    }
    assert_false(tuner_next_choice(second, &(int){0}, &(tuner_choice){0}));

    assert_true(tuner_restore(second, numbers, count));
    assert_true(has_found(second, &on, TYPE_Q4_K, 1));
    assert_int_equal(settle(second, &on, TYPE_Q4_K, 1), 1);
    tuner_close(first);
    tuner_close(second);
}

TEST(a_small_matmul_is_not_timed) {
    tuner *self = open_tuner(2);
    assert_false(tuner_begin(self, (matmul_shape){TYPE_Q4_K, .rows = 1, .bytes = 4096}).timed);
    assert_false(tuner_is_searching(self, 1));
    tuner_close(self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_each_types_and_row_counts_best_setting_through_noise),
        cmocka_unit_test(costs_little_where_the_usual_setting_is_best),
        cmocka_unit_test(follows_a_machine_that_changes),
        cmocka_unit_test(a_restored_choice_needs_no_search_and_bad_numbers_change_nothing),
        cmocka_unit_test(a_small_matmul_is_not_timed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

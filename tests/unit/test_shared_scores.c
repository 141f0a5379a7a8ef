/* A long row of logits, whose loading and weighing the CPU's threads share. */
#include "../random.h"
#include "check.h"

#include "base/numbers.h"
#include "base/pool.h"
#include "engine/sampling/scores.h"

#include <math.h>

enum { SIZE = 40003, THREADS = 3 }; /* SIZE fills neither a task, a block nor a vector */

static float logits[SIZE];
static scores alone, shared;

static void roll_logits(uint64_t seed, float spread) {
    for (int i = 0; i < SIZE; i++) logits[i] = spread * random_signed(&seed);
}

TEST(threads_change_no_bit_of_the_best_token_or_the_mass) {
    for (int seed = 1; seed <= 8; seed++) {
        roll_logits((uint64_t)seed, (float)(seed * seed * seed));
        int best = 0;
        for (int i = 0; i < SIZE; i++) best = logits[i] > logits[best] ? i : best;
        double mass = 0;
        for (int i = 0; i < SIZE; i++) mass += exp((double)logits[i] - logits[best]);

        bough_error error;
        REQUIRE_OK(scores_load(&alone, logits, &error), error);
        REQUIRE_OK(scores_load(&shared, logits, &error), error);
        assert_memory_equal(shared.values, logits, sizeof logits);
        assert_int_equal(scores_best(&shared).token, best);
        double found = scores_mass(&shared, logits[best], 1, -INFINITY);
        assert_true(fabs(found / mass - 1) < 1e-5);
        assert_true(found == scores_mass(&alone, logits[best], 1, -INFINITY));
    }
}

TEST(any_task_finds_a_damaged_logit) {
    static const int places[] = {0, SIZE / 2, SIZE - 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        roll_logits(1, 1);
        logits[places[i]] = i % 2 ? INFINITY : NAN;
        bough_error error;
        assert_false(scores_load(&shared, logits, &error));
        assert_false(scores_load(&alone, logits, &error));
    }
}

int main(void) {
    bough_error error;
    const backend device = {.threads = THREADS, .workers = pool_open(THREADS, &error)};
    REQUIRE_OK(device.workers && scores_open(&alone, SIZE, &error) &&
                   scores_open(&shared, SIZE, &error),
               error);
    scores_share(&shared, &device);
    assert_non_null(shared.workers);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_change_no_bit_of_the_best_token_or_the_mass),
        cmocka_unit_test(any_task_finds_a_damaged_logit),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    scores_close(&alone);
    scores_close(&shared);
    pool_close(device.workers);
    return failures;
}

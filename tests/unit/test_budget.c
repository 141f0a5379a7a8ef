#include "check.h"

#include "engine/memory/budget.h"

static const uint64_t MIB = 1 << 20, GB = 1000000000;

/* The CPU adds 4 KiB to a page whose size is a multiple of 16 KiB. This is a token's share. */
enum { SKEW = 4096 / PAGE_TOKENS };

static const plan QWEN_27B = {
    .widths = {[BUFFER_RESIDUAL] = 5120,
               [BUFFER_INNER] = 17408,
               [BUFFER_CONV_INPUT] = 10240,
               [BUFFER_LOGITS] = 248320},
    .groups = {{.layers = 16, .heads = 24, .kv_heads = 4, .key_size = 256, .value_size = 256}},
    .group_count = 1,
    .recurrent_layers = 48,
    .recurrent = {16, 48, 128, 128, 4}};
static const plan MUSE_GLIMMER = {
    .groups = {{39, 32, 2, 128, 128, .window = 2048, .in_ring = true}, {13, 32, 2, 128, 128}},
    .group_count = 2};

TEST(reads_kv_and_state_from_the_plan) {
    budget qwen = budget_of(&QWEN_27B, 262144), muse = budget_of(&MUSE_GLIMMER, 131072);
    assert_int_equal(qwen.kv, 65536 + SKEW);
    assert_int_equal(qwen.state, 144 * MIB + sizeof(float) * 48 * 3 * 10240);
    assert_int_equal(muse.kv, 13312 + SKEW);
    assert_in_range(muse.state, 78 * MIB, 104 * MIB);
}

TEST(counts_the_codes_and_scales_of_quantised_kv) {
    plan steps = QWEN_27B;
    steps.kv = (kv_types){KV_Q8, KV_Q4};
    assert_int_equal(budget_of(&steps, 0).kv, 16 * 4 * (256 + 4 + 128 + 4) + SKEW);
    steps.kv.keys = KV_F16;
    steps.groups[0].key_size = steps.groups[0].value_size = 80; /* values are padded to 96 */
    assert_int_equal(budget_of(&steps, 0).kv, 16 * 4 * (160 + 48 + 4) + SKEW);
}

TEST(a_model_of_16_5_gb_starts_in_23_gb) {
    budget needs = budget_of(&QWEN_27B, 262144);
    needs.weights = 16500000000;
    bough_error error;
    REQUIRE_OK(budget_check(&needs, &(bough_engine_options){65536, 4}, 23 * GB, &error), error);
    needs = (budget){16500000000, 384 * MIB, 0, 212992, 524288};
    REQUIRE_OK(budget_check(&needs, &(bough_engine_options){16384}, 23 * GB, &error), error);
}

/* Of the 5 GB that the weights leave, 0.5 are headroom, and 3 remain for KV: 46 pages. */
static const budget NEEDS = {10000000000, 1000000000, 500000000, 1000000, 100000};

TEST(a_refusal_adds_up) {
    bough_error error;
    assert_int_equal(budget_context(&NEEDS, 15 * GB), 2944);
    REQUIRE_OK(budget_check(&NEEDS, &(bough_engine_options){2944}, 15 * GB, &error), error);
    assert_false(budget_check(&NEEDS, &(bough_engine_options){6400, 2}, 15 * GB, &error));
    assert_error(&error, BOUGH_NO_MEMORY,
                 "needs 19.3 GB of memory, but only 15.0 GB is free:\n"
                 "  weights       10.0 GB\n"
                 "  scratch        1.0 GB\n"
                 "  fixed state    1.0 GB  for 2 requests\n"
                 "  KV cache       6.4 GB  for 6400 tokens\n"
                 "  headroom       933 MB\n"
                 "A context of 2496 tokens would fit.");
}

TEST(less_than_the_least_context_must_be_asked_for) {
    bough_error error;
    assert_false(budget_check(&NEEDS, &(bough_engine_options){0}, 13 * GB, &error));
    assert_error(&error, BOUGH_NO_MEMORY, "for 2048 tokens");
    REQUIRE_OK(budget_check(&NEEDS, &(bough_engine_options){1024}, 13 * GB, &error), error);
    assert_int_equal(budget_context(&NEEDS, 9 * GB), 0);
    assert_int_equal(budget_context(&NEEDS, UINT64_MAX), 100000);
    assert_false(budget_check(&NEEDS, &(bough_engine_options){100001}, UINT64_MAX, &error));
    assert_error(&error, BOUGH_INVALID, "range of 1 to 100000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_kv_and_state_from_the_plan),
        cmocka_unit_test(counts_the_codes_and_scales_of_quantised_kv),
        cmocka_unit_test(a_model_of_16_5_gb_starts_in_23_gb),
        cmocka_unit_test(a_refusal_adds_up),
        cmocka_unit_test(less_than_the_least_context_must_be_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

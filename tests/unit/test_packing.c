/* What a matrix takes on a Vulkan device. tests/e2e/test_vulkan_products.py checks its contents. */
#include "check.h"

#include "backends/vulkan/packing.h"
#include "base/numbers.h"

TEST(a_strip_is_within_five_percent_of_its_rows_in_the_file) {
    static const int WIDTHS[] = {512, 576, 768, 896, 2048, 4304, 5120, 17408};
    for (weight_type type = 0; type < TYPE_COUNT; type++)
        for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
            if (WIDTHS[i] % TYPE_INFO[type].block_values) continue;
            size_t stored = STRIP_OUTPUTS * type_bytes(type, (size_t)WIDTHS[i]);
            assert_in_range(packing_strip_bytes(type, WIDTHS[i]), stored, stored * 105 / 100);
        }
}

TEST(the_common_types_take_not_a_byte_more) {
    static const weight_type TYPES[] = {TYPE_F16,  TYPE_Q8_0, TYPE_Q4_0,        TYPE_Q4_K,
                                        TYPE_Q5_K, TYPE_Q6_K, TYPE_MLX4_64_BF16};
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        assert_int_equal(packing_strip_bytes(TYPES[i], 4096),
                         STRIP_OUTPUTS * type_bytes(TYPES[i], 4096));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_strip_is_within_five_percent_of_its_rows_in_the_file),
        cmocka_unit_test(the_common_types_take_not_a_byte_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "check.h"

#include "backends/vulkan/spirv.h"

/* The numbers are the SPIR-V specification's. */
#define OP(words, opcode) ((words) << 16 | (opcode))
#define HEADER 0x07230203, 0x10500, 0, 20, 0
#define CAPABILITY OP(2, 17), 1
#define SPEC_ID(id) OP(4, 71), id, 1, 42
#define MARK(id) OP(3, 71), id, 42
#define TYPE_FLOAT OP(3, 22), 1, 32
#define F_ADD(id) OP(5, 129), 1, id, 2, 2
#define F_MUL(id) OP(5, 133), 1, id, 2, 2
#define I_ADD(id) OP(5, 128), 1, id, 2, 2
#define FMA(id) OP(8, 12), 1, id, 3, 50, 2, 2, 2
#define EXP(id) OP(6, 12), 1, id, 3, 27, 2
#define BODY TYPE_FLOAT, F_ADD(10), I_ADD(11), F_MUL(12), EXP(13), FMA(14)

static void each_float_operation_is_marked_once(void **state) {
    (void)state;
    const uint32_t given[] = {HEADER, CAPABILITY, MARK(12), SPEC_ID(2), BODY};
    const uint32_t expected[] = {HEADER,   CAPABILITY, SPEC_ID(2), MARK(10),
                                 MARK(12), MARK(14),   BODY};
    buffer found = {0};
    spirv_make_exact((slice){(const char *)given, sizeof given}, &found);
    assert_int_equal(found.length, sizeof expected);
    assert_memory_equal(found.data, expected, sizeof expected);
    buffer_free(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_float_operation_is_marked_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "check.h"
#include "checkpoint/checkpoint.h"
#include "models/registry.h"

static int open_tiny(void **state) {
    bough_error error;
    *state = checkpoint_open(&FAMILIES, TEST_DATA "/tiny/llama.gguf", NULL, &error);
    return *state ? 0 : -1;
}

static int close_tiny(void **state) {
    checkpoint_close(*state);
    return 0;
}

static const gguf_value *find(void **state, const char *key) {
    return gguf_find(checkpoint_gguf(*state), key);
}

TEST(plain_values_and_arrays_read_alike) {
    const gguf_value *layers = find(state, "llama.block_count");
    assert_int_equal(gguf_count(layers), 1);
    assert_int_equal(gguf_integer(layers, 0, -1), 2);
    assert_true(gguf_number(layers, 0, -1) == 2);
    assert_true(gguf_number(find(state, "llama.rope.freq_base"), 0, -1) == 10000);
    const gguf_value *tokens = find(state, "tokenizer.ggml.tokens");
    assert_int_equal(gguf_count(tokens), 400);
    assert_true(slice_is(gguf_string(tokens, 2), "<|im_end|>"));
    assert_int_equal(gguf_integer(find(state, "tokenizer.ggml.token_type"), 399, -1), 1);
}

TEST(a_wrong_key_index_or_kind_gives_the_fallback) {
    const gguf_value *tokens = find(state, "tokenizer.ggml.tokens");
    assert_null(find(state, "llama"));
    assert_null(gguf_find(NULL, "llama.block_count"));
    assert_int_equal(gguf_count(NULL), 0);
    assert_int_equal(gguf_integer(NULL, 0, 7), 7);
    assert_int_equal(gguf_integer(find(state, "llama.block_count"), 1, 7), 7);
    assert_int_equal(gguf_integer(find(state, "llama.rope.freq_base"), 0, 7), 7);
    assert_true(gguf_number(tokens, 0, 7) == 7);
    assert_null(gguf_string(tokens, 400).data);
    assert_null(gguf_string(find(state, "llama.block_count"), 0).data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_values_and_arrays_read_alike),
        cmocka_unit_test(a_wrong_key_index_or_kind_gives_the_fallback),
    };
    return cmocka_run_group_tests(tests, open_tiny, close_tiny);
}

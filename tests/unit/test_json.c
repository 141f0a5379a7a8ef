#include "check.h"

#include "base/json.h"

static json *parse(const char *text) {
    json *root;
    bough_error error;
    REQUIRE_OK(json_parse(slice_of(text), 100, &root, &error), error);
    return root;
}

static void assert_refused(slice text, bough_status status, const char *words) {
    json *root;
    bough_error error;
    assert_false(json_parse(text, 1000, &root, &error));
    assert_error(&error, status, words);
}

TEST(reads_members_in_written_order) {
    json *root = parse("\xEF\xBB\xBF{\"b\": 3.0,\r\n \"a\": [\"x\\u0000y\", null, 2.5]}\r\n");
    json_member member = {0};
    assert_true(json_next(root, &member));
    assert_string_equal(member.key, "b");
    assert_int_equal(json_integer(member.value, 0), 3);
    assert_true(json_next(root, &member));
    assert_true(slice_equal(json_string(json_at(member.value, 0)), (slice){"x\0y", 3}));
    assert_int_equal(json_kind_of(json_at(member.value, 1)), JSON_NULL);
    assert_int_equal(json_integer(json_at(member.value, 2), -1), -1);
    assert_false(json_next(root, &member));
    json_free(root);
}

TEST(reads_a_bare_number) {
    json *root = parse("42");
    assert_int_equal(json_integer(root, 0), 42);
    json_free(root);
}

TEST(refuses_malformed_text) {
    const char *texts[] = {"",         "{",        "[1,]",         "{} x",
                           "{'a': 1}", "\"\xFF\"", "{\"a\": tru}", "{\"a\": 1 , }",
                           "[TRUE]",   "nan",      "[1 /**/]",     "[\f]",
                           "[1 2]",    "[,]"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        assert_refused(slice_of(texts[i]), BOUGH_INVALID, "invalid JSON");
    assert_refused((slice){"{}\0x", 4}, BOUGH_INVALID, "invalid JSON");
    assert_refused(slice_of("{\"a\\u0000b\": 1}"), BOUGH_UNSUPPORTED, "\\u0000");
}

TEST(takes_only_the_numbers_of_rfc_8259) {
    const char *texts[] = {"[1.]",   "1.",    "[-.5]", "[-.]", "[1.e3]",
                           "[01.5]", "-00.5", "[1e]",  "[1e+]"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        assert_refused(slice_of(texts[i]), BOUGH_INVALID, "invalid JSON");
    json_free(parse("[0, -0, 100, 0.005, -0.5, 1e-05, 1E+007, 2e01, \"1. 01\"]"));
}

TEST(refuses_past_its_limits) {
    char brackets[2000];
    memset(brackets, '[', sizeof brackets);
    assert_refused((slice){brackets, 300}, BOUGH_INVALID, "nested more than 256");
    assert_refused((slice){brackets, 2000}, BOUGH_INVALID, "more than 1000 values");
}

TEST(writes_strings_as_python_does) {
    buffer out = {0};
    json_write_string(&out, (slice){"a\"\\\n\x01\0\xC3\xA9\xE2\x82", 10});
    assert_string_equal(out.data, "\"a\\\"\\\\\\n\\u0001\\u0000\xC3\xA9\xEF\xBF\xBD\"");
    buffer_free(&out);
}

TEST(writes_values_as_they_were_spelled) {
    const char text[] =
        "{\"a/\\n\":[1.50,-7,18446744073709551615,1E3,NaN,-Infinity,null,true,{},[]],\"b\":null}";
    json *root = parse(text);
    buffer out = {0};
    json_write(&out, root);
    assert_string_equal(out.data, text);
    assert_true(json_has(root, "b") && !json_has(root, "c"));
    buffer_free(&out);
    json_free(root);
}

TEST(keeps_integers_of_any_size) {
    const char text[] = "[18446744073709552000,1000000000000000019884624838656,"
                        "-9223372036854775809,18446744073709551616,-9223372036854775808,"
                        "1e30,100000000000000000000.0,0.100000000000000000000000,"
                        "\"100000000000000000000\"]";
    json *root = parse(text);
    buffer out = {0};
    json_write(&out, root);
    assert_string_equal(out.data, text);
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(json_kind_of(json_at(root, i)), i < 5 ? JSON_INTEGER : JSON_REAL);
    assert_true(json_number(json_at(root, 1), 0) == 1e30);
    assert_true(json_integer(json_at(root, 1), 0) == INT64_MAX);
    assert_true(json_unsigned(json_at(root, 1)) == UINT64_MAX);
    assert_true(json_integer(json_at(root, 2), 0) == INT64_MIN);
    assert_true(json_unsigned(json_at(root, 2)) == 0);
    buffer_free(&out);
    json_free(root);
    root = parse("18446744073709551616");
    assert_true(json_number(root, 0) == 0x1p64);
    json_free(root);
}

static void assert_reads_string(const char *text, const char *string) {
    json *root = parse(text);
    assert_string_equal(json_string(root).data, string);
    json_free(root);
}

TEST(reads_surrogate_pairs_and_raw_characters) {
    assert_reads_string("\"\\ud836\\udc00\\uD877\\uDFFF\\ud83d\\ude00\\udbff\\udfff\"",
                        "\U0001D800\U0002DFFF\U0001F600\U0010FFFF");
    assert_reads_string("\"\\ud836\\ud836\\udc00\\udc00\"", "\uFFFD\U0001D800\uFFFD");
    assert_reads_string("\"\\\\ud836\\udc00\"", "\\ud836\uFFFD");
    assert_reads_string("\"é\n\t\x1F東\"", "é\n\t\x1F東");
    json *root = parse("{\"\\ud836\\udc00\né\": 1}");
    assert_true(json_has(root, "\U0001D800\né"));
    json_free(root);
}

TEST(errors_count_the_bytes_that_were_sent) {
    assert_refused(slice_of("[\"\\ud836\\udc00\n\",18446744073709552000,:]"), BOUGH_INVALID,
                   "at byte 38:");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_members_in_written_order),
        cmocka_unit_test(reads_a_bare_number),
        cmocka_unit_test(refuses_malformed_text),
        cmocka_unit_test(takes_only_the_numbers_of_rfc_8259),
        cmocka_unit_test(refuses_past_its_limits),
        cmocka_unit_test(writes_strings_as_python_does),
        cmocka_unit_test(writes_values_as_they_were_spelled),
        cmocka_unit_test(keeps_integers_of_any_size),
        cmocka_unit_test(reads_surrogate_pairs_and_raw_characters),
        cmocka_unit_test(errors_count_the_bytes_that_were_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

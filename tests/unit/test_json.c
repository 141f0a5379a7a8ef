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
    const char *texts[] = {"", "{", "[1,]", "{} x", "{'a': 1}", "\"\xFF\"", "{\"a\": tru}"};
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_members_in_written_order),
        cmocka_unit_test(reads_a_bare_number),
        cmocka_unit_test(refuses_malformed_text),
        cmocka_unit_test(takes_only_the_numbers_of_rfc_8259),
        cmocka_unit_test(refuses_past_its_limits),
        cmocka_unit_test(writes_strings_as_python_does),
        cmocka_unit_test(writes_values_as_they_were_spelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "check.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "engine/sampling/reply.h"

#define BAD "\xEF\xBF\xBD"

typedef struct {
    const char *bytes, *stops[3], *expected;
    bool stopped, drop_space;
} example;

static void open_reply(reply_text *reply, const example *given, slice *stops) {
    size_t count = 0;
    for (; count < 3 && given->stops[count]; count++) stops[count] = slice_of(given->stops[count]);
    bough_error error;
    REQUIRE_OK(reply_open(reply, stops, count, given->drop_space, strlen(given->bytes), &error),
               error);
}

static void collect(buffer *out, slice text) {
    assert_int_equal(utf8_valid_length(text), text.length);
    assert_int_equal(text.data[text.length], '\0');
    buffer_add(out, text.data, text.length);
}

/* Bit i of `cuts` ends a piece after byte i. Empty pieces stand for control tokens. */
static void check_split(const example *given, unsigned cuts) {
    slice stops[3];
    reply_text reply;
    open_reply(&reply, given, stops);
    size_t room = reply.bytes.capacity + reply.held.capacity + reply.ready.capacity;
    buffer out = {0};
    size_t length = strlen(given->bytes);
    for (size_t start = 0, end = 1; end <= length; end++) {
        if (end < length && !(cuts >> (end - 1) & 1)) continue;
        collect(&out, reply_add(&reply, slice_of("")));
        collect(&out, reply_add(&reply, (slice){given->bytes + start, end - start}));
        start = end;
    }
    collect(&out, reply_finish(&reply));
    assert_string_equal(buffer_view(&out).data, given->expected);
    assert_int_equal(reply.stopped, given->stopped);
    assert_int_equal(reply.bytes.capacity + reply.held.capacity + reply.ready.capacity, room);
    buffer_free(&out);
    reply_close(&reply);
}

static void check_all_splits(const example *examples, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (unsigned cuts = 0; cuts < 1U << (strlen(examples[i].bytes) - 1); cuts++)
            check_split(&examples[i], cuts);
}

/* The expected texts are those of Python's bytes.decode(errors="replace"). */
TEST(gives_whole_characters) {
    const example examples[] = {
        {"aé€😀z", {0}, "aé€😀z"},
        {"a\xFF\x80z", {0}, "a" BAD BAD "z"},
        {"\xE2\x82z\xF0\x9F\x98", {0}, BAD "z" BAD},
        {"\xED\xA0\x80\xC0\xAF", {0}, BAD BAD BAD BAD BAD},
        {"\xF0\x9F\xF0\x9F\x98\x80", {0}, BAD "😀"},
    };
    check_all_splits(examples, COUNT_OF(examples));
}

TEST(ends_before_the_earliest_stop_string) {
    const example examples[] = {
        {"one STOP two", {"STOP"}, "one ", true},
        {"STOP", {"STOP"}, "", true},
        {"aaaab!", {"aab"}, "aa", true},
        {"x2y1", {"1", "2"}, "x", true},
        {"_abcd_", {"bc", "abcd"}, "_", true},
        {"_abcx_", {"bc", "abcd"}, "_a", true},
        {"_abc", {"bc", "abcd"}, "_a", true},
        {"éè€z", {"è€"}, "é", true},
        {"ab\xE2\x82", {"b" BAD}, "a", true},
        {"go STO", {"STOP"}, "go STO"},
        {"éê", {"éè"}, "éê"},
    };
    check_all_splits(examples, COUNT_OF(examples));
}

TEST(drops_one_first_space_when_asked) {
    const example examples[] = {
        {"  a b", {0}, " a b", .drop_space = true},
        {"a b", {0}, "a b", .drop_space = true},
        {" a b", {" "}, "a", true, .drop_space = true},
        {" a b", {0}, " a b"},
    };
    check_all_splits(examples, COUNT_OF(examples));
}

TEST(holds_back_no_more_than_it_must) {
    slice stops[3];
    reply_text reply;
    open_reply(&reply, &(example){"12345", {"</s>"}}, stops);
    assert_string_equal(reply_add(&reply, slice_of("a</")).data, "a");
    assert_string_equal(reply_add(&reply, slice_of("b><")).data, "</b>");
    assert_string_equal(reply_add(&reply, slice_of("/s")).data, "");
    assert_false(reply.stopped);
    assert_string_equal(reply_add(&reply, slice_of(">")).data, "");
    assert_true(reply.stopped);
    reply_close(&reply);
}

TEST(a_control_token_can_be_part_of_a_stop_string_but_never_of_the_text) {
    const slice stops[] = {slice_of("\n<|a|>user"), slice_of("b")};
    reply_text reply;
    bough_error error;
    REQUIRE_OK(reply_open(&reply, stops, COUNT_OF(stops), false, 8, &error), error);
    assert_string_equal(reply_add_control(&reply, slice_of("<|b|>")).data, "");
    assert_string_equal(reply_add(&reply, slice_of("x\n")).data, "x");
    assert_string_equal(reply_add_control(&reply, slice_of("<|a|>")).data, "");
    assert_string_equal(reply_add(&reply, slice_of("us\n")).data, "\nus");
    assert_string_equal(reply_add_control(&reply, slice_of("<|a|>")).data, "");
    assert_false(reply.stopped);
    assert_string_equal(reply_add(&reply, slice_of("user")).data, "");
    assert_true(reply.stopped);
    reply_close(&reply);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_whole_characters),
        cmocka_unit_test(ends_before_the_earliest_stop_string),
        cmocka_unit_test(drops_one_first_space_when_asked),
        cmocka_unit_test(holds_back_no_more_than_it_must),
        cmocka_unit_test(a_control_token_can_be_part_of_a_stop_string_but_never_of_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

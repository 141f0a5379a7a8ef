/* The reply parser, with markers that are spelled out. Tokens are tested through the server. */
#include "check.h"

#include "../random.h"
#include "base/numbers.h"
#include "chat/syntax/parser.h"

#include <stdio.h>

static const char TOOLS[] =
    "[{\"function\": {\"name\": \"f\", \"parameters\": {\"$defs\": {\"N\": {\"type\": \"number\"}, "
    "\"Loop\": {\"$ref\": \"#/$defs/Loop\"}}, \"properties\": {\"s\": {\"type\": \"string\"}, "
    "\"i\": {\"type\": \"integer\"}, \"b\": {\"type\": \"boolean\"}, \"l\": {\"type\": \"array\"}, "
    "\"maybe\": {\"anyOf\": [{\"type\": \"string\"}, {\"type\": \"null\"}]}, "
    "\"either\": {\"type\": [\"string\", \"integer\"]}, \"word\": {\"enum\": [\"1\", \"true\"]}, "
    "\"o\": {\"type\": \"object\"}, \"t\": {\"type\": \"str\"}, "
    "\"n\": {\"allOf\": [{\"$ref\": \"#/$defs/N\"}]}, \"loop\": {\"$ref\": \"#/$defs/Loop\"}}}}}, "
    "{\"function\": {\"name\": \"exact\", \"strict\": true, \"parameters\": {\"properties\": "
    "{\"s\": {\"type\": \"string\"}, \"i\": {\"type\": \"integer\"}}}}}]";

extern const reply_syntax HERMES_SYNTAX, XML_SYNTAX, MUSE_GLIMMER_SYNTAX, GRANITE_SYNTAX,
    LLAMA3_SYNTAX, MISTRAL_SYNTAX, DEEPSEEK_R1_SYNTAX, DEEPSEEK_V32_SYNTAX;

typedef struct {
    const reply_syntax *syntax;
    reply_start start;
    bool cut, constrained;
} setting;

static const setting ANSWER = {&XML_SYNTAX, START_ANSWER},
                     THINKING = {&XML_SYNTAX, START_REASONING},
                     OPEN = {&HERMES_SYNTAX, START_UNDECIDED},
                     MUSE = {&MUSE_GLIMMER_SYNTAX, START_UNDECIDED};

/* Writes parts as think«...», say«...» and NAME«...», with ! after one that was cut. */
static void drain(part_list *parts, buffer *out) {
    for (chat_event event; parts_next(parts, &event);) {
        const chat_part *part = event.part;
        const char *label = part->kind == CHAT_CALL   ? part->name.data
                            : part->kind == CHAT_TEXT ? "say"
                                                      : "think";
        if (event.kind == CHAT_BEGIN) buffer_format(out, "%s«", label);
        buffer_add(out, event.text.data, event.text.length);
        if (event.kind == CHAT_END) buffer_add_text(out, part->cut ? "»!" : "»");
    }
}

/* Feeds `first` bytes and then `step` at a time. A negative `step` leaves the reply unfinished. */
static buffer parse(setting how, const char *text, size_t first, int step) {
    bough_error error;
    json *tools;
    part_list parts = {0};
    REQUIRE_OK(json_parse(slice_of(TOOLS), SIZE_MAX, &tools, &error), error);
    REQUIRE_OK(reply_open(&parts.stopper, NULL, 0, false, 0, &error), error);
    reply_parser parser = {how.syntax, tools, &parts, .constrained = how.constrained};
    parser_start(&parser, how.start, NULL);
    buffer out = {0};
    for (size_t size = first; *text; size = (size_t)step) {
        size = strnlen(text, size);
        while ((text[size] & 0xC0) == 0x80) size++; /* a parser is given whole characters */
        input_add(&parser.in, (slice){text, size});
        parser_run(&parser);
        drain(&parts, &out);
        text += size;
    }
    if (step > 0) parser_finish(&parser, how.cut);
    drain(&parts, &out);
    assert_false(parts.failed);
    parser_free(&parser);
    parts_free(&parts);
    json_free(tools);
    return out;
}

static void expect_split(setting how, const char *text, size_t first, int step, const char *parts) {
    buffer out = parse(how, text, first, step);
    assert_string_equal(buffer_view(&out).data, parts);
    buffer_free(&out);
}

static void expect(setting how, const char *text, const char *parts) {
    for (size_t at = 0; at <= strlen(text); at++) expect_split(how, text, at, 1000, parts);
    for (int step = 1; step < 8; step++) expect_split(how, text, 0, step, parts);
}

static void expect_cut(setting how, const char *text, const char *parts) {
    how.cut = true;
    expect(how, text, parts);
}

#define CALL(body) "<tool_call>\n<function=f>\n" body "</function>\n</tool_call>"
#define ARGUMENT(key, value) "<parameter=" key ">\n" value "\n</parameter>\n"
#define TO(name) "<|start|>assistant to=" name "<|message|>"
#define INVOKE(body)                                                                               \
    "<atem:function_calls>\n<atem:invoke name=\"f\">\n" body "</atem:invoke>\n"                    \
    "</atem:function_calls>"
#define ATEM(key, value) "<atem:parameter name=\"" key "\">" value "</atem:parameter>\n"

TEST(reasoning_is_apart_from_the_answer) {
    expect(THINKING, "Hm.\n\nSo.\n</think>\n\n    Yes.\n", "think«Hm.\n\nSo.»say«    Yes.\n»");
    expect(THINKING, "Hm.</think>Yes </think>", "think«Hm.»say«Yes </think>»");
    expect(THINKING, "\n</think>\n\n", "");
    expect(THINKING, "a </thin", "think«a </thin»");
    expect(OPEN, "\n<think>\nHm.\n</think>\n\nYes", "think«Hm.»say«Yes»");
    expect(OPEN, " Use <think> tags. ", "say« Use <think> tags. »");
    expect_cut(THINKING, "Hm", "think«Hm»!");
}

TEST(prose_may_stand_around_calls) {
    expect(ANSWER, "Sure.\n\n" CALL("") "\n" CALL("") "\n", "say«Sure.»f«{}»f«{}»");
    expect(ANSWER, "Sure:" CALL("") "\nDone.", "say«Sure:»f«{}»say«\nDone.»");
    expect(THINKING, "Hm.</think>" CALL(""), "think«Hm.»f«{}»");
    expect(ANSWER, "Write <tool_call> first.", "say«Write <tool_call> first.»");
}

TEST(a_call_in_the_reasoning_counts_only_if_the_turn_ends_there) {
    expect(THINKING, "Try " CALL("") "?\n</think>No.", "think«Try " CALL("") "?»say«No.»");
    expect(THINKING, "Try\n" CALL(""), "think«Try»f«{}»");
    expect_cut(THINKING, "Try\n" CALL(""), "think«Try\n" CALL("") "»!");
}

static void expect_argument(const char *key, const char *value, const char *typed) {
    char text[256], parts[256];
    snprintf(parts, sizeof parts, "f«{\"%s\": %s}»", key, typed);
    snprintf(text, sizeof text, CALL(ARGUMENT("%s", "%s")), key, value);
    expect(ANSWER, text, parts);
    snprintf(text, sizeof text, TO("f") INVOKE(ATEM("%s", "%s")), key, value);
    expect(MUSE, text, parts);
}

TEST(strings_keep_every_byte) {
    expect_argument("s", "    x = 1\n", "\"    x = 1\\n\"");
    expect_argument("s", "\n\n\t\"a\\\" ", "\"\\n\\n\\t\\\"a\\\\\\\" \"");
    expect_argument("s", "", "\"\"");
    expect_argument("s", "a</parameter>b</atem:parameter>c",
                    "\"a</parameter>b</atem:parameter>c\"");
    expect_argument("s", "<tool_call></think></function>", "\"<tool_call></think></function>\"");
}

TEST(the_schema_types_a_value) {
    static const char *const cases[][3] = {
        {"s", "42", "\"42\""},
        {"s", "\"q\"", "\"\\\"q\\\"\""},
        {"s", "null", "\"null\""},
        {"i", " 42 ", "42"},
        {"i", "many", "\"many\""},
        {"i", "007", "\"007\""},
        {"n", "-1.50e+3", "-1.50e+3"},
        {"n", "NaN", "\"NaN\""},
        {"n", "1.", "1"},
        {"i", "123456789012345678901", "123456789012345678901"},
        {"b", "True", "true"},
        {"l", "[1, \"a\"]", "[1, \"a\"]"},
        {"l", "[1,", "\"[1,\""},
        {"maybe", "None", "null"},
        {"maybe", "7", "\"7\""},
        {"maybe", "nullable", "\"nullable\""},
        {"either", "7", "7"},
        {"either", "7.5", "\"7.5\""},
        {"either", "7\n", "\"7\\n\""},
        {"word", "true", "\"true\""},
        {"loop", "1", "1"},
        {"unlisted", "{\"a\": 1}", "{\"a\": 1}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_argument(cases[i][0], cases[i][1], cases[i][2]);
}

TEST(a_call_with_missing_tags_still_gives_json) {
    expect(ANSWER, "<tool_call><function=f><parameter=i>1</parameter><parameter=s>a</parameter>",
           "f«{\"i\": 1, \"s\": \"a\"}»");
    expect(ANSWER, CALL("<parameter=s>\na\n"), "f«{\"s\": \"a\"}»");
    expect(ANSWER, "<tool_call>\n<function=g>\n" ARGUMENT("x", "1") "</tool_call>",
           "g«{\"x\": 1}»");
}

TEST(a_value_is_repaired_where_no_string_will_do) {
    static const char *const cases[][3] = {
        {"l", "[{\"new\": \"a = 1\nb = 2\"}]", "[{\"new\": \"a = 1\\u000ab = 2\"}]"},
        {"l", "['it\\'s', '\"', True, None]", "[\"it's\", \"\\\"\", true, null]"},
        {"l", "[\"\\d+\\.\\u00e9\\x1b\\user\"]", "[\"\\\\d+\\\\.\\u00e9\\u001b\\\\user\"]"},
        {"l", "(1, (), (2,),)", "[1, [], [2]]"},
        {"l", "[(1)]", "\"[(1)]\""},
        {"l", "[,]", "\"[,]\""},
        {"l", "[{\"a\": 1}", "[{\"a\": 1}]"},
        {"l", "[[1, [2]]", "\"[[1, [2]]\""},
        {"l", "[\"a", "\"[\\\"a\""},
        {"l", "[1] or [2]", "\"[1] or [2]\""},
        {"l", "\"[\\\"a\\\"]\"", "[\"a\"]"},
        {"l", "\"1\"", "\"1\""},
        {"o", "{a: 1, 2: 'True',}}", "{\"a\": 1, \"2\": \"True\"}"},
        {"b", "FALSE", "false"},
        {"b", "1", "true"},
        {"b", "yes", "\"yes\""},
        {"i", "100.00", "100"},
        {"i", "100", "100"},
        {"i", "2.50", "2.50"},
        {"i", "\"+7\"", "7"},
        {"n", "-.50", "-0.50"},
        {"n", ".", "\".\""},
        {"n", "+-1", "\"+-1\""},
        {"t", "7", "\"7\""},
        {"either", "+7", "\"+7\""},
        {"unlisted", "['a']", "\"['a']\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_argument(cases[i][0], cases[i][1], cases[i][2]);
}

#define UNCLOSED(key, value) "<parameter=" key ">\n" value "\n"
#define S_AND_I "f«{\"s\": \"a\", \"i\": 1}»"

TEST(an_awaited_parameter_ends_an_unclosed_value) {
    expect(ANSWER, CALL(UNCLOSED("s", "a") ARGUMENT("i", "1")), S_AND_I);
    expect(ANSWER, CALL(UNCLOSED("s", "a") UNCLOSED("i", "1")) CALL(UNCLOSED("i", "2")),
           S_AND_I "f«{\"i\": 2}»");
    expect(ANSWER, CALL("<parameter=s>\n" ARGUMENT("i", "1")), "f«{\"s\": \"\", \"i\": 1}»");
    expect(ANSWER, CALL(UNCLOSED("s", "a") "<parameter=x>\n"), "f«{\"s\": \"a\\n<parameter=x>\"}»");
}

static void expect_literal(const char *value) {
    buffer text = {0}, parts = {0};
    buffer_format(&text, CALL(ARGUMENT("b", "true") ARGUMENT("s", "%s") ARGUMENT("i", "1")), value);
    buffer_format(&text, "\n" CALL(ARGUMENT("s", "%s")), value);
    buffer_add_text(&parts, "f«{\"b\": true, \"s\": ");
    json_write_string(&parts, slice_of(value));
    buffer_add_text(&parts, ", \"i\": 1}»f«{\"s\": ");
    json_write_string(&parts, slice_of(value));
    buffer_add_text(&parts, "}»");
    expect(ANSWER, text.data, parts.data);
    buffer_free(&text);
    buffer_free(&parts);
}

TEST(literal_tags_survive_in_values) {
    static const char *const values[] = {
        "a\n<parameter=undeclared>\nb",
        "a\n<parameter=s>\nb",
        "a <parameter=i>\nb",
        "a\n<parameter=i> b",
        "a\n <parameter=i>\nb",
        "a\n" ARGUMENT("i", "2") "b",
        "<parameter name=\"x\">\n</parameter>",
        "1</parameter>\n<parameter name=\"x\">2",
        "a\n  </parameter>",
        "a\n</function>\nb\n</tool_call>\nc",
        ARGUMENT("x", "1") ARGUMENT("y", "2"),
        CALL(""),
        "So:\n" CALL(ARGUMENT("s", "a") ARGUMENT("i", "2")) "\n" CALL(ARGUMENT("i", "2")) "\nOK",
        "<tool_call>, <function=f> and <parameter=i> open a call",
        "Write <parameter=KEY> so:\n" CALL(ARGUMENT("x", "1") ARGUMENT("y", "2")) "\nOK",
        "So:\n" CALL(ARGUMENT("x", "1")) "\nEach <parameter=KEY> is one argument.",
        "<parameter name=\"a\"/>\n<function>\n<parameter>b</parameter>\n</function>\n<more/>",
    };
    for (size_t i = 0; i < COUNT_OF(values); i++) expect_literal(values[i]);
}

TEST(a_call_that_followed_a_grammar_has_no_slips) {
    expect(ANSWER,
           "<tool_call>\n<function=exact>\n" UNCLOSED("s", "a") ARGUMENT("i", "1") "</function>",
           "exact«{\"s\": \"a\\n<parameter=i>\\n1\"}»");
    expect((setting){.syntax = &XML_SYNTAX, .constrained = true},
           CALL(ARGUMENT("s", "</function></tool_call>")),
           "f«{\"s\": \"</function></tool_call>\"}»");
}

#define FUNCTION(body) "<function=f>\n" body "</function>\n"
#define BOTH ARGUMENT("s", "a") ARGUMENT("i", "1")

TEST(slips_in_tags) {
    static const char *const once[] = {
        CALL(ARGUMENT("s", "a") "</parameter>\n" ARGUMENT("i", "1") "</parameter>\n</parameter>\n"),
        CALL(BOTH "</function>\n</function_invocation>\n") "\n</tool_call>\n",
        "<tool_call>\n<function=f>\n" BOTH "</invoke>\n</tool_call>",
        "<tool_call>\n" CALL(BOTH),
        "<tool_call>\n<function=f\n" BOTH "</function>\n</tool_call>",
        "<tool_call><function= f >< parameter = s >a</ parameter ><parameter=i\n1</parameter>",
        "<tool_call><function=\"f\">" ARGUMENT("\"s\"", "a") ARGUMENT("\"i\"", "1"),
        "<tool_call><function name=\"f\"><parameter name=\"s\">a</parameter>"
        "<parameter name=\"i\">1</parameter></function></tool_call>",
        "<tool_call>\n" FUNCTION(ARGUMENT("s", "a") UNCLOSED("i", "1")),
        "<tool_call>\n<function=f>\n" ARGUMENT("s", "a") UNCLOSED("i", "1") "</tool_call>",
        CALL("{\"s\": \"a\", \"i\": 1}\n"),
    };
    for (size_t i = 0; i < COUNT_OF(once); i++) expect(ANSWER, once[i], S_AND_I);
    static const char *const twice[] = {
        "<tool_call>\n" FUNCTION(BOTH) FUNCTION(BOTH) "</tool_call>",
        "<tool_call>\n<function=f>\n" BOTH FUNCTION(BOTH) "</tool_call>",
        "<tool_call>\n" FUNCTION(BOTH) CALL(BOTH),
        "<tool_call>\n<function=f>\n" BOTH CALL(BOTH),
        "<tool_call>\n" FUNCTION(ARGUMENT("s", "a") UNCLOSED("i", "1")) CALL(BOTH),
        CALL(BOTH) ",\n" CALL(BOTH),
    };
    for (size_t i = 0; i < COUNT_OF(twice); i++) expect(ANSWER, twice[i], S_AND_I S_AND_I);
    expect(ANSWER, "<tool_call>\n<function=f</function>\n</tool_call>", "f«{}»");
}

#define UNOPENED(body) FUNCTION(body) "</tool_call>"
#define HERMES "{\"name\": \"f\", \"arguments\": {\"s\": \"a\", \"i\": 1}}"

TEST(a_call_may_lack_its_opener) {
    expect(THINKING, "Hm.</think>\n\nSo.\n\n" UNOPENED(BOTH) "\n", "think«Hm.»say«So.»" S_AND_I);
    expect(ANSWER, UNOPENED("") "\n" UNOPENED(BOTH) "\n" CALL(""), "f«{}»" S_AND_I "f«{}»");
    expect(ANSWER, CALL("") "\n" FUNCTION("") UNOPENED(""), "f«{}»f«{}»f«{}»");
    expect(ANSWER, "Use <function=f><parameter=s>:\n" UNOPENED(BOTH),
           "say«Use <function=f><parameter=s>:»" S_AND_I);
    expect(OPEN, "So.\n" HERMES ", " HERMES "\n</tool_call>", "say«So.»" S_AND_I S_AND_I);
}

TEST(prose_never_becomes_a_call) {
    static const char *const texts[] = {
        FUNCTION(BOTH),
        HERMES,
        "```\n" UNOPENED(BOTH) "\n" UNOPENED("") "\n```",
        "Write `" HERMES "</tool_call>`",
        UNOPENED(BOTH) " is how it looks.",
        FUNCTION(BOTH) "and then </tool_call>",
        "<function=unknown>\n" BOTH "</function>\n</tool_call>",
        "<function=exact>\n" BOTH "</function>\n</tool_call>",
        "{\"name\": \"unknown\", \"arguments\": {}}</tool_call>",
        "<function=f> ends with </function></tool_call>",
        "#include <functional>\n",
        "So <tool_call> <tool_call> [1] <tool_call>{\"a\": 1} <tool_call><function=f and so on\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        buffer parts = {0};
        buffer_format(&parts, "say«%s»", texts[i]);
        expect(ANSWER, texts[i], parts.data);
        buffer_free(&parts);
    }
    expect((setting){.syntax = &XML_SYNTAX, .constrained = true}, UNOPENED(""),
           "say«" UNOPENED("") "»");
    expect(ANSWER, CALL("") UNOPENED("") CALL("") "\n" UNOPENED("") "!",
           "f«{}»f«{}»f«{}»say«\n" UNOPENED("") "!»");
    expect_split(ANSWER, FUNCTION("") "is sent at once", 99, -1,
                 "say«" FUNCTION("") "is sent at once");
}

TEST(slips_in_json_calls) {
    static const char *const twice[] = {
        "<tool_call>" HERMES ", " HERMES,
        "<tool_call>\n" HERMES "\n" HERMES "\n</tool_call>",
        "<tool_call>[" HERMES ",\n" HERMES "</tool_call>",
        "<tool_call>{" HERMES "}</tool_call><tool_call>" HERMES "}}\n</tool_call>",
        "<tool_call>" HERMES "\n<tool_call>" HERMES,
    };
    for (size_t i = 0; i < COUNT_OF(twice); i++) expect(OPEN, twice[i], S_AND_I S_AND_I);
    static const char *const cases[][2] = {
        {"{\"name\": \"f\", \"arguments\": {'b': True, s: \"\\w\",}, \"id\": \"1\"}",
         "f«{\"b\": true, \"s\": \"\\\\w\"}»"},
        {"{\"name\": \"f\", \"arguments\": {\"l\": [1]", "f«{\"l\": [1]}»"},
        {"{\"name\": \"f\", \"arguments\": {{\"i\": 1}}}", "f«{\"i\": 1}»"},
        {"{'name': 'f', 'arguments': {'s': '</tool_call>\n'}}", "f«{\"s\":\"</tool_call>\\n\"}»"},
        {"{\"name\": \"f\", \"arguments\": \"{'i': 1}\"}", "f«{\"i\": 1}»"},
        {"{\"name\": \"f\", \"type\": \"function\", \"i\": 1, \"b\": true}",
         "f«{\"i\":1,\"b\":true}»"},
        {"{\"type\": \"function\", \"function\": " HERMES "}", "f«{\"s\":\"a\",\"i\":1}»"},
        {HERMES ", {\"a\": 1}", S_AND_I "say«, {\"a\": 1}</tool_call>»"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer text = {0};
        buffer_format(&text, "<tool_call>\n%s</tool_call>", cases[i][0]);
        expect(OPEN, text.data, cases[i][1]);
        buffer_free(&text);
    }
}

TEST(a_cut_off_call_stays_unfinished_and_is_never_text) {
    expect_cut(ANSWER, "So\n<tool_call>\n<function=f>\n<parameter=s>\nsome text\n</par",
               "say«So»f«{\"s\": \"some text»!");
    expect_cut(ANSWER, "So\n<tool_call>\n<funct", "say«So»!");
    expect_cut(ANSWER, "<tool_call>\n{\"name\": \"f\", \"argu", "");
    expect_cut(ANSWER, CALL(""), "f«{}»");
    expect_cut(MUSE, " to=self<|message|>Hm<|eom|><|start|>assistant to=us", "think«Hm»");
}

TEST(strings_are_sent_before_their_call_ends) {
    expect_split(ANSWER, "<tool_call><function=f><parameter=maybe>\nsome text", 99, -1,
                 "f«{\"maybe\": \"some text");
    expect_split(ANSWER, "<tool_call>{\"name\": \"f\", \"arguments\": {\"s\": \"so", 99, -1,
                 "f«{\"s\": \"so");
}

TEST(hermes_calls) {
    expect(OPEN,
           "Hi\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"}\\\"</tool_call>\", "
           "\"l\": [{}]}}\n</tool_call>\n<tool_call>{\"name\":\"g\",\"arguments\":{}}</tool_call>",
           "say«Hi»f«{\"s\": \"}\\\"</tool_call>\", \"l\": [{}]}»g«{}»");
    expect(OPEN, "<tool_call>{\"name\": \"f\", \"arguments\": {\"s\": \"a\nb\"}}",
           "f«{\"s\": \"a\\u000ab\"}»");
    expect(OPEN,
           "<tool_call>[{\"arguments\": {\"i\": 1}, \"name\": \"f\"}, {\"name\": \"g\"}, "
           "{\"name\": \"h\", \"arguments\": \"{\\\"i\\\": 2}\"}]</tool_call>",
           "f«{\"i\":1}»g«{}»h«{\"i\": 2}»");
    expect(OPEN, "<tool_call>{no}</tool_call> Oh.", "say«<tool_call>{no}</tool_call> Oh.»");
}

TEST(channels) {
    expect(MUSE, " to=self<|message|> Hm\n<|eom|>" TO("user") "\nYes ", "think« Hm\n»say«\nYes »");
    expect(MUSE,
           " to=user<|message|>So<|eom|>" TO("f")
               INVOKE(ATEM("i", "1") ATEM("s", "2")) "<|eom|>" TO("f") INVOKE(""),
           "say«So»f«{\"i\": 1, \"s\": \"2\"}»f«{}»");
    expect(MUSE, "<|message|>" INVOKE(""), "say«" INVOKE("") "»");
    expect(MUSE, " to be", "say« to be»");
}

#define LISTED(name, arguments) "{\"name\": \"" name "\", \"arguments\": " arguments "}"

TEST(granite_calls) {
    const setting how = {&GRANITE_SYNTAX, START_UNDECIDED};
    expect(how, "So.\n<|tool_call|>[" LISTED("f", "{\"i\": 1}") ", " LISTED("g", "{}") "]",
           "say«So.»f«{\"i\": 1}»g«{}»");
    expect(how, "<tool_call>[{\"arguments\": {\"i\": 1}, \"name\": \"f\"}]</tool_call>",
           "f«{\"i\":1}»");
    expect(how, "<|tool_call|>{'name': 'f', 'arguments': {'b': True,}}", "f«{\"b\":true}»");
    expect(how, "<|tool_call|>[{\"name\": \"f\", \"arguments\": {\"i\": 1", "f«{\"i\": 1}»");
    expect(how, "[" LISTED("f", "{}") "]", "f«{}»");
    expect(how, "So.\n[" LISTED("f", "{}") "]\n", "say«So.»f«{}»");
    expect(how, "<think>Hm.</think><response>A</response>B</response>\n",
           "think«Hm.»say«A</response>B»");
    expect(how, "<response>A</response>", "say«<response>A</response>»");
    expect(how, "<|tool_call|> Oh.", "say«<|tool_call|> Oh.»");
}

#define BARE(name, arguments) "{\"name\": \"" name "\", \"parameters\": " arguments "}"

TEST(llama_calls) {
    const setting how = {&LLAMA3_SYNTAX, START_ANSWER};
    expect(how, BARE("f", "{\"s\": \";\"}") "; " BARE("g", "{}") ";", "f«{\"s\": \";\"}»g«{}»");
    expect(how, "\n{\"type\": \"function\", \"name\": \"f\", \"parameters\": {}}", "f«{}»");
    expect(how, "<|python_tag|>" BARE("g", "{i: 1,}"), "g«{\"i\": 1}»");
    expect(how, "So.\n\n" BARE("f", "{}") "\n" BARE("f", "{}"), "say«So.»f«{}»f«{}»");
    expect_split(how, "{\"name\": \"f\", \"parameters\": {\"s\": \"so", 99, -1, "f«{\"s\": \"so");
    expect_cut(how, "{\"name\": \"f\", \"parameters\": {\"i\": 1,", "f«{\"i\": 1»!");
}

TEST(json_without_a_marker_is_a_call_only_where_one_would_stand) {
    static const char *const texts[] = {
        BARE("unknown", "{}"),           "Try " BARE("f", "{}"),
        "```\n" BARE("f", "{}") "\n```", "So.\n" BARE("f", "{}") " is how.",
        "So.\n" BARE("exact", "{}"),     "{\"name\": \"f\", \"age\": {}}"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        char parts[128];
        snprintf(parts, sizeof parts, "say«%s»", texts[i]);
        expect((setting){&LLAMA3_SYNTAX, START_ANSWER}, texts[i], parts);
    }
}

TEST(mistral_calls) {
    const setting how = {&MISTRAL_SYNTAX, START_UNDECIDED};
    expect(how, "[THINK]Hm.[/THINK]So.[TOOL_CALLS]f[ARGS]{\"s\": \"[ARGS]\"}[TOOL_CALLS]g[ARGS]{}",
           "think«Hm.»say«So.»f«{\"s\": \"[ARGS]\"}»g«{}»");
    expect(how, "[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{}", "f«{}»");
    expect(how, "[TOOL_CALLS] [{\"name\": \"f\", \"arguments\": {}, \"id\": \"a1b2c3d4e\"}]",
           "f«{}»");
    expect(how, "[TOOL_CALLS]f{\"i\": 1[TOOL_CALLS] f [ARGS]{'i': 2", "f«{\"i\": 1}»f«{\"i\": 2}»");
    expect(how, "[TOOL_CALLS]g[ARGS][TOOL_CALLS]f[ARGS]\"{\\\"i\\\": 1}\"", "g«{}»f«{\"i\": 1}»");
    expect(how, "[THINK]Try [TOOL_CALLS]f[ARGS]{}", "think«Try»f«{}»");
    expect(how, "[TOOL_CALLS] Oh.", "say«[TOOL_CALLS] Oh.»");
    expect_cut(how, "So.[TOOL_CALLS]f[AR", "say«So.»!");
}

#define MARK(name) "<｜tool▁" name "｜>"
#define FENCED(name, arguments)                                                                    \
    MARK("call▁begin")                                                                             \
    "function" MARK("sep") name "\n```json\n" arguments "\n```" MARK("call▁en"                   \
                                                                     "d")

TEST(deepseek_calls) {
    const setting how = {&DEEPSEEK_R1_SYNTAX, START_ANSWER};
    expect(how,
           "So." MARK("calls▁begin") FENCED("f", "{\"s\": \"```\"}") "\n" FENCED("g", "{}")
               MARK("calls▁end"),
           "say«So.»f«{\"s\": \"```\"}»g«{}»");
    expect(how, MARK("call▁begin") "function" MARK("sep") "{\n}" MARK("call▁end"),
           "function«{\n}»");
    expect(how, MARK("call▁begin") "g" MARK("sep") MARK("call▁end"), "g«{}»");
    expect(how, "<｜tool_calls_begin｜>" FENCED("f", "{\"i\": 1") "<｜tool_calls_end｜>",
           "f«{\"i\": 1\n}»");
    expect(how, FENCED("f", "{}") MARK("calls▁end") "\n```c", "f«{}»say«\n```c»");
}

#define DSML_INVOKE(body) "<｜DSML｜invoke name=\"f\">\n" body "</｜DSML｜invoke>\n"
#define DSML_OPEN(key, string) "<｜DSML｜parameter name=\"" key "\" string=\"" string "\">"
#define DSML(key, string, value) DSML_OPEN(key, string) value "</｜DSML｜parameter>\n"

TEST(dsml_calls) {
    const setting how = {&DEEPSEEK_V32_SYNTAX, START_ANSWER};
    expect(how,
           "So.\n\n<｜DSML｜function_calls>\n" DSML_INVOKE(DSML("either", "true", "7"))
               DSML_INVOKE(DSML("either", "false", "7")) "</｜DSML｜function_calls>",
           "say«So.»f«{\"either\": \"7\"}»f«{\"either\": 7}»");
    expect(how, DSML_INVOKE(DSML("i", "true", "7") DSML("s", "false", "7")),
           "f«{\"i\": 7, \"s\": \"7\"}»");
    expect(how, DSML_INVOKE(DSML_OPEN("s", "true") "a\n" DSML_OPEN("l", "false") "[1,]\n"),
           "f«{\"s\": \"a\", \"l\": [1]}»");
}

/* A marker of the syntax, or one of the pieces. */
static const char *random_piece(const reply_syntax *syntax, const char *const *pieces, size_t count,
                                uint64_t *seed) {
    const char *marker = syntax->markers.texts[random_bits(seed) % MARKER_COUNT];
    return marker && random_bits(seed) % 3 == 0 ? marker : pieces[random_bits(seed) % count];
}

TEST(any_jumble_reads_the_same_however_it_is_cut) {
    static const char *const pieces[] = {
        "<think>",
        "</think>",
        "<tool_call>",
        "</tool_call>",
        "<tool_call>\n<function=f>\n",
        "</function>",
        "<parameter=s>",
        "<parameter=either>\n",
        "</parameter>",
        "\n</parameter>",
        "\n<parameter=l>\n",
        "<function=f>",
        "</function></tool_call>",
        "{\"name\": \"f\", \"arguments\": {}}",
        "'",
        ",",
        "(",
        ")",
        "u00",
        "<",
        "</",
        ">",
        "\n",
        " ",
        "1",
        "words",
        "\"",
        "\\",
        "{",
        "}",
        "[",
        "<tool_call>{\"name\": \"f\", \"arguments\": {",
        "{\"name\": \"f\", \"parameters\": {",
        "}}",
        "]",
        ";",
        "f",
        "[TOOL_CALLS]f[ARGS]",
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n",
        "```",
        "<｜DSML｜invoke name=\"f\">",
        "<｜DSML｜parameter name=\"either\" string=\"true\">",
        "</｜DSML｜parameter>",
        "<|eom|>",
        "<|message|>",
        " to=",
        "<|eom|><|start|>assistant to=f<|message|>",
        "<|eom|><|start|>assistant to=self<|message|>",
        "<atem:function_calls>",
        "<atem:invoke name=\"f\">",
        "<atem:parameter name=\"maybe\">",
        "</atem:parameter>",
        "</atem:invoke>",
    };
    uint64_t seed = 1;
    for (size_t round = 0; round < 8000; round++) {
        setting how = {SYNTAXES[round % SYNTAX_COUNT], (reply_start)(random_bits(&seed) % 3),
                       .cut = random_bits(&seed) % 3 == 0};
        buffer text = {0};
        for (int i = 0; i < 16; i++)
            buffer_add_text(&text, random_piece(how.syntax, pieces, COUNT_OF(pieces), &seed));
        buffer whole = parse(how, text.data, text.length, 1);
        expect_split(how, text.data, 0, 1, buffer_view(&whole).data);
        expect_split(how, text.data, 0, 2 + (int)(round % 13), buffer_view(&whole).data);
        buffer_free(&whole);
        buffer_free(&text);
    }
}

TEST(held_text_is_searched_only_where_it_is_new) {
    static const char *const end[] = {"~END", NULL};
    reply_input in = {0};
    size_t searched = 0;
    input_add(&in, slice_of("some text EN"));
    assert_int_equal(input_find_further(&in, end, &searched).pattern, MATCH_UNSURE);
    assert_int_equal(searched, strlen("some text"));
    memcpy(in.text.data, "END", strlen("END")); /* a second look would find it */
    input_add(&in, slice_of("D"));
    assert_int_equal(input_find_further(&in, end, &searched).before, strlen("some text"));
    assert_int_equal(searched, 0);
    input_free(&in);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reasoning_is_apart_from_the_answer),
        cmocka_unit_test(prose_may_stand_around_calls),
        cmocka_unit_test(a_call_in_the_reasoning_counts_only_if_the_turn_ends_there),
        cmocka_unit_test(strings_keep_every_byte),
        cmocka_unit_test(the_schema_types_a_value),
        cmocka_unit_test(a_call_with_missing_tags_still_gives_json),
        cmocka_unit_test(a_value_is_repaired_where_no_string_will_do),
        cmocka_unit_test(an_awaited_parameter_ends_an_unclosed_value),
        cmocka_unit_test(literal_tags_survive_in_values),
        cmocka_unit_test(a_call_that_followed_a_grammar_has_no_slips),
        cmocka_unit_test(slips_in_tags),
        cmocka_unit_test(a_call_may_lack_its_opener),
        cmocka_unit_test(prose_never_becomes_a_call),
        cmocka_unit_test(slips_in_json_calls),
        cmocka_unit_test(a_cut_off_call_stays_unfinished_and_is_never_text),
        cmocka_unit_test(strings_are_sent_before_their_call_ends),
        cmocka_unit_test(hermes_calls),
        cmocka_unit_test(channels),
        cmocka_unit_test(granite_calls),
        cmocka_unit_test(llama_calls),
        cmocka_unit_test(json_without_a_marker_is_a_call_only_where_one_would_stand),
        cmocka_unit_test(mistral_calls),
        cmocka_unit_test(deepseek_calls),
        cmocka_unit_test(dsml_calls),
        cmocka_unit_test(held_text_is_searched_only_where_it_is_new),
        cmocka_unit_test(any_jumble_reads_the_same_however_it_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

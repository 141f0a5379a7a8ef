/* DSML, the calls of DeepSeek V3.2 and V4. ｜DSML｜ is one token, and V4 names the outer tag
 * tool_calls.
 *
 *   <｜DSML｜function_calls>
 *   <｜DSML｜invoke name="find">
 *   <｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>
 *   </｜DSML｜invoke>
 *   </｜DSML｜function_calls> */
#include "chat/syntax/parser.h"

#define TAG "<" CALL_OPEN
#define END_TAG "</" CALL_OPEN
#define INVOKE TAG "invoke name=\"*\"~>"
#define PARAMETER TAG "parameter name=\"*\""

static input_match match_parameter(const reply_parser *parser, kind_set *kinds) {
    enum { STRING, NO_STRING };
    static const char *const tags[] = {[STRING] = "~" PARAMETER "~string=\"true\"~>",
                                       [NO_STRING] = "~" PARAMETER "~string=\"false\"~>",
                                       "~" PARAMETER "~>",
                                       NULL};
    input_match found = input_starts(&parser->in, tags);
    *kinds = found.pattern == STRING      ? KIND_BIT(JSON_STRING)
             : found.pattern == NO_STRING ? ANY_KIND & ~KIND_BIT(JSON_STRING)
                                          : ANY_KIND;
    return found;
}

/* Where the closing tag is missing, the next tag ends the value. */
static input_match find_value_end(reply_parser *parser) {
    static const char *const exact[] = {END_TAG "parameter>", NULL};
    static const char *const any[] = {END_TAG "parameter>", "?|" PARAMETER, "?|" END_TAG "invoke>",
                                      NULL};
    return input_find(&parser->in, parser->follows_grammar ? exact : any);
}

static const call_tags TAGS = {
    .functions = PATTERNS("~" INVOKE),
    .match_parameter = match_parameter,
    .find_value_end = find_value_end,
    .value_closers = PATTERNS("~" END_TAG "parameter>"),
    .function_closers = PATTERNS("~" END_TAG "*>"),
};

static const parameter_format PARAMETERS = {.before_name = "<｜DSML｜parameter name=\"",
                                            .after_name = "\" string=",
                                            .before_string = "\"true\">",
                                            .before_other = "\"false\">",
                                            .after_value = "</｜DSML｜parameter>\n"};

static const char *const OPENERS[] = {"~" TAG "function_calls>", "~" TAG "tool_calls>", "~|" INVOKE,
                                      NULL};

#define DSML_CALLS(block)                                                                          \
    .markers = {{"<think>", "</think>", "｜DSML｜"}}, .layout = &INLINE_LAYOUT,                    \
    .sample_call = "<｜DSML｜" block "><｜DSML｜invokename=\"find\">", .openers = OPENERS,         \
    .tags = &TAGS,                                                                                 \
    .calls = {.after_text = "\n\n",                                                                \
              .before_calls = "(|\n\n)" TAG block ">\n",                                           \
              .before_name = TAG "invoke name=\"",                                                 \
              .after_name = "\">\n",                                                               \
              .parameters = &PARAMETERS,                                                           \
              .after_arguments = END_TAG "invoke>\n",                                              \
              .after_calls = END_TAG block ">"},                                                   \
    .before_reasoning = THINK_OPEN, .after_reasoning = THINK_CLOSE, .call_regex = "｜DSML｜"

const reply_syntax DEEPSEEK_V32_SYNTAX = {.name = "deepseek-v3.2", DSML_CALLS("function_calls")};
const reply_syntax DEEPSEEK_V4_SYNTAX = {.name = "deepseek-v4", DSML_CALLS("tool_calls")};

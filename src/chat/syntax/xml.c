/* XML-style calls, as Qwen3.5, Nanbeige and MiniCPM-V write them:
 *
 *   <tool_call>
 *   <function=find>
 *   <parameter=city>
 *   Oslo
 *   </parameter>
 *   </function>
 *   </tool_call>
 *
 * In each list of patterns the first spelling is right, and the rest are models' mistakes. */
#include "chat/syntax/tool_call_block.h"

input_match xml_match_parameter(const reply_parser *parser, const reply_input *in) {
    enum { WITHOUT_BRACKET = 4 };
    static const char *const xml[] = {"~<parameter=*>?",
                                      "~<~parameter~=~*>?",
                                      "~<~parameter~=~\"*\"~>?",
                                      "~<parameter name=\"*\">?",
                                      [WITHOUT_BRACKET] = "~<parameter=*\n",
                                      NULL};
    input_match found = input_starts(in, xml);
    if (found.pattern < 0 || argument_is_declared(parser->parameters, found.name)) return found;
    if (argument_is_declared(parser->parameters, trim_space(found.name)))
        found.name = trim_space(found.name);
    else if (found.pattern == WITHOUT_BRACKET)
        return (input_match){.pattern = MATCH_NONE};
    return found;
}

static input_match match_parameter(const reply_parser *parser, kind_set *kinds) {
    *kinds = ANY_KIND;
    return xml_match_parameter(parser, &parser->in);
}

static input_match find_value_end(reply_parser *parser) {
    static const char *const exact[] = {"?</parameter>", NULL};
    return parser->follows_grammar ? input_find(&parser->in, exact) : xml_find_value_end(parser);
}

const call_tags XML_TAGS = {
    .functions = PATTERNS("~<function=*>", "~<function=\"*\">", "~<function name=\"*\">",
                          "~<function=*|~<parameter=", "~<function=*|~</function>"),
    .match_parameter = match_parameter,
    .find_value_end = find_value_end,
    .value_closers = PATTERNS("~<~/~parameter~>"),
    .function_closers = PATTERNS("~</*>"),
    .block_closers = PATTERNS("~" CALL_CLOSE),
};

const reply_syntax XML_SYNTAX = {
    .name = "xml",
    .sample_call = "<tool_call><function=find>",
    .calls = {.after_text = "\n\n",
              .before_name = CALL_OPEN "\n<function=",
              .after_name = ">\n",
              .parameters = &(const parameter_format){"<parameter=", ">\n", "\n</parameter>\n"},
              .after_arguments = "</function>\n" CALL_CLOSE,
              .between = "\n",
              .after_calls = AFTER_BLOCKS},
    TOOL_CALL_BLOCK,
};

/* What the Hermes and XML syntaxes share. Models trained on one slip into the other, so both read
 * either kind of call between <tool_call> and </tool_call>. */
#pragma once

#include "chat/syntax/parser.h"

extern const call_tags XML_TAGS;
extern const unopened_calls CALLS_WITHOUT_OPENER;

#define TOOL_CALL_BLOCK                                                                            \
    .markers = {{"<think>", "</think>", "<tool_call>", "</tool_call>"}}, .layout = &INLINE_LAYOUT, \
    .openers = PATTERNS("~" CALL_OPEN),                                                            \
    .closers = PATTERNS("~" CALL_CLOSE, "~</function>", "~,|~" CALL_OPEN),                         \
    .json_ends = CALL_CLOSE, .tags = &XML_TAGS, .unopened = &CALLS_WITHOUT_OPENER,                 \
    .before_result = "<tool_response>\n", .after_result = "\n</tool_response>",                    \
    .call_regex = "<tool_call>", THINK_LINES

/* Some templates end each call with a newline, which must not oblige the model to make another. */
#define AFTER_BLOCKS "(|\n)"

/* The opening tag of an XML-style parameter at the start of `in`, however it is spelled. */
input_match xml_match_parameter(const reply_parser *parser, const reply_input *in);
input_match xml_find_value_end(reply_parser *parser);

/* The calls of Granite 3, whose templates ask for this form but render no past call:
 *
 *   <|tool_call|>[{"name": "find", "arguments": {"city": "Oslo"}}]
 *
 * After its reasoning, Granite 3.3 puts the answer in <response> tags. Granite 4 has the Hermes
 * syntax. */
#include "chat/syntax/syntax.h"

#define SPELLED_OPEN OWN_MARKER_1

#define GRANITE_CALLS(opening, whole_call)                                                         \
    .markers = {{"<think>", "</think>", "<|tool_call|>", "</tool_call>", "<tool_call>"}},          \
    .layout = &INLINE_LAYOUT, .openers = PATTERNS("~" CALL_OPEN, "~" SPELLED_OPEN),                \
    .closers = PATTERNS("~" CALL_CLOSE), .json_ends = CALL_OPEN CALL_CLOSE,                        \
    .unopened = &BARE_CALLS,                                                                       \
    .calls = {.after_text = "\n\n",                                                                \
              .before_calls = opening "[",                                                         \
              .before_name = "{\"name\": \"",                                                      \
              .after_name = "\", \"arguments\": ",                                                 \
              .after_arguments = "}",                                                              \
              .between = ", ",                                                                     \
              .after_calls = "]",                                                                  \
              .reordered = (whole_call)},                                                          \
    .call_regex = "<\\|tool_call\\|>|<tool_call>|" BARE_CALL_REGEX("(<response>\\s*)?")

const reply_syntax GRANITE_SYNTAX = {
    .name = "granite",
    .sample_call = "<|tool_call|>[{\"name\":\"find\"",
    .request = "onlywith<|tool_call|>",
    GRANITE_CALLS("(" CALL_OPEN "|" SPELLED_OPEN "|)", NULL),
    .answer_openers = PATTERNS("~<response>"),
    .answer_closers = PATTERNS("</response>~$"),
    .before_reasoning = THINK_OPEN,
    .after_reasoning = THINK_CLOSE "<response>",
    .after_answer = "</response>",
};

/* Whatever its template says, Granite 3.1 writes <tool_call> in ordinary tokens, and puts the
 * arguments first. */
const reply_syntax GRANITE_31_SYNTAX = {
    .name = "granite-3.1",
    .request = "respondwith<|tool_call|>",
    GRANITE_CALLS("(" SPELLED_OPEN "|" CALL_OPEN "|)", "{\"arguments\": %, \"name\": \"*\"}"),
    THINK_LINES,
};

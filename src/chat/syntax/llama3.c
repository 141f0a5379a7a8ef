/* The calls of Llama 3.1 to 3.3: a JSON object with no marker, or after <|python_tag|>.
 *
 *   {"name": "find", "parameters": {"city": "Oslo"}}
 *
 * The tokenizer treats the <|eom_id|> that may follow as the end of the turn. Templates refuse
 * several calls in a message, which models write with semicolons between them. */
#include "chat/syntax/syntax.h"

const reply_syntax LLAMA3_SYNTAX = {
    .name = "llama3",
    .markers = {{"<think>", "</think>", "<|python_tag|>"}},
    .layout = &INLINE_LAYOUT,
    .sample_call = "<|end_header_id|>{\"name\":\"find\",\"parameters\":{",
    .openers = PATTERNS("~" CALL_OPEN),
    .closers = PATTERNS("~;"),
    .json_ends = CALL_OPEN ";",
    .unopened = &BARE_CALLS,
    .calls = {.after_text = "\n\n",
              .before_calls = "(|" CALL_OPEN ")",
              .before_name = "{(|\"type\": \"function\", )\"name\": \"",
              .after_name = "\", \"parameters\": ",
              .after_arguments = "}",
              .between = "; "},
    .call_regex = "<\\|python_tag\\|>|" BARE_CALL_REGEX(""),
    THINK_LINES,
};

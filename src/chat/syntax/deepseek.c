/* DeepSeek's calls up to V3.1. A run of them lies between <｜tool▁calls▁begin｜> and
 * <｜tool▁calls▁end｜>, and both syntaxes read both forms. That of V3, R1 and R1's distills is
 *
 *   <｜tool▁call▁begin｜>function<｜tool▁sep｜>find
 *   ```json
 *   {"city": "Oslo"}
 *   ```<｜tool▁call▁end｜>
 *
 * and V3.1's is
 *
 *   <｜tool▁call▁begin｜>find<｜tool▁sep｜>{"city": "Oslo"}<｜tool▁call▁end｜> */
#include "chat/syntax/syntax.h"

#define CALLS_BEGIN CALL_OPEN
#define CALL_END CALL_CLOSE
#define CALL_BEGIN OWN_MARKER_1
#define SEPARATOR OWN_MARKER_2
#define CALLS_END OWN_MARKER_3

/* The distills have no tokens for these markers, so they may misspell the outer ones. */
static const char *const OPENERS[] = {"~" CALLS_BEGIN, "~" CALL_BEGIN, "~<｜tool*>~" CALL_BEGIN,
                                      NULL};
static const char *const HEADS[] = {"~*" SEPARATOR "~|{",
                                    "~function" SEPARATOR "*~```json",
                                    "~function" SEPARATOR "*~```",
                                    "~function" SEPARATOR "*",
                                    "~*" SEPARATOR,
                                    NULL};
static const char *const CLOSERS[] = {"~```|~" CALL_END, "~```|~" CALLS_END, "~```~$", "~" CALL_END,
                                      "~" CALLS_END,     "~<｜tool*>~$",     NULL};

#define DEEPSEEK_CALLS                                                                             \
    .markers = {{"<think>", "</think>", "<｜tool▁calls▁begin｜>", "<｜tool▁call▁end｜>",           \
                 "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁calls▁end｜>"}},              \
    .layout = &INLINE_LAYOUT, .openers = OPENERS, .heads = HEADS, .closers = CLOSERS,              \
    .json_ends = "`" CALL_END CALLS_END, .call_regex = "<｜tool▁calls?▁begin｜>", THINK_LINES

const reply_syntax DEEPSEEK_R1_SYNTAX = {
    .name = "deepseek-r1",
    .sample_call = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>find```json{",
    .calls = {.before_calls = CALLS_BEGIN,
              .before_name = CALL_BEGIN "function" SEPARATOR,
              .after_name = "\n```json\n",
              .after_arguments = "\n```" CALL_END,
              .between = "\n",
              .after_calls = CALLS_END},
    DEEPSEEK_CALLS,
};

const reply_syntax DEEPSEEK_V31_SYNTAX = {
    .name = "deepseek-v3.1",
    .sample_call = "<｜tool▁call▁begin｜>find<｜tool▁sep｜>{",
    .calls = {.before_calls = CALLS_BEGIN,
              .before_name = CALL_BEGIN,
              .after_name = SEPARATOR,
              .after_arguments = CALL_END,
              .after_calls = CALLS_END},
    DEEPSEEK_CALLS,
};

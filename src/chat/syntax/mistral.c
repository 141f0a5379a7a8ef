/* Mistral's calls, which have no closing marker. Each syntax reads all three forms:
 *
 *   [TOOL_CALLS]find[ARGS]{"city": "Oslo"}                      Devstral, Ministral 3
 *   [TOOL_CALLS]find[CALL_ID]a1b2c3d4e[ARGS]{"city": "Oslo"}    Mistral Small 3.2
 *   [TOOL_CALLS][{"name": "find", "arguments": {"city": "Oslo"}, "id": "a1b2c3d4e"}]    Nemo
 *
 * A model may leave its id out, and the server gives each call an id of its own in any case. */
#include "chat/syntax/syntax.h"

#define ARGUMENTS OWN_MARKER_1
#define CALL_ID OWN_MARKER_2

static const char *const OPENERS[] = {"~" CALL_OPEN, NULL};
static const char *const HEADS[] = {"~*~" ARGUMENTS, "~*~" CALL_ID "*" ARGUMENTS, "~@~|{", NULL};

#define MISTRAL_CALLS(think_open, think_close)                                                     \
    .markers = {{think_open, think_close, "[TOOL_CALLS]", NULL, "[ARGS]", "[CALL_ID]"}},           \
    .layout = &INLINE_LAYOUT, .openers = OPENERS, .heads = HEADS, .json_ends = CALL_OPEN,          \
    .call_regex = "\\[TOOL_CALLS\\]"

const reply_syntax MISTRAL_SYNTAX = {
    .name = "mistral",
    .sample_call = "[TOOL_CALLS]find[ARGS]{",
    .calls = {.before_name = CALL_OPEN, .after_name = ARGUMENTS},
    .before_reasoning = THINK_OPEN,
    .after_reasoning = THINK_CLOSE,
    MISTRAL_CALLS("[THINK]", "[/THINK]"),
};

/* The two older forms come from before [THINK]. */
const reply_syntax MISTRAL_ID_SYNTAX = {
    .name = "mistral-id",
    .sample_call = "[TOOL_CALLS]find[CALL_ID]",
    .calls = {.before_name = CALL_OPEN, .after_name = "(|" CALL_ID "#)" ARGUMENTS},
    MISTRAL_CALLS("<think>", "</think>"),
    THINK_LINES,
};

const reply_syntax MISTRAL_LIST_SYNTAX = {
    .name = "mistral-list",
    .sample_call = "[TOOL_CALLS][{\"name\":\"find\"",
    .calls = {.before_calls = CALL_OPEN "(| )[",
              .before_name = "{\"name\": \"",
              .after_name = "\", \"arguments\": ",
              .after_arguments = "(|, \"id\": \"#\")}",
              .between = ", ",
              .after_calls = "]"},
    MISTRAL_CALLS("<think>", "</think>"),
    THINK_LINES,
};

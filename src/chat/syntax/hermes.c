/* Hermes calls, as Qwen2.5, Qwen3, SmolLM3 and Granite 4 write them:
 *
 *   <tool_call>
 *   {"name": "find", "arguments": {"city": "Oslo"}}
 *   </tool_call> */
#include "chat/syntax/tool_call_block.h"

/* An example in a code block is followed by more than these ends. */
const unopened_calls CALLS_WITHOUT_OPENER = {
    .starts = PATTERNS("~|<function=*>~<parameter=", "~|<function=*>~</function>",
                       "~|" JSON_CALL_HEAD("arguments") "{"),
    .ends = PATTERNS("~" CALL_CLOSE "~$", "~" CALL_CLOSE "~" CALL_OPEN),
    .separators = PATTERNS("~" CALL_CLOSE, "~,", "~"),
};

const reply_syntax HERMES_SYNTAX = {
    .name = "hermes",
    .sample_call = "<tool_call>{",
    .request = "<tool_call>{\"name\":",
    .calls = {.after_text = "\n",
              .before_name = CALL_OPEN "\n{\"name\": \"",
              .after_name = "\", \"arguments\": ",
              .after_arguments = "}\n" CALL_CLOSE,
              .between = "\n",
              .after_calls = AFTER_BLOCKS},
    TOOL_CALL_BLOCK,
};

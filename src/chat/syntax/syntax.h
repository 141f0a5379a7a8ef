/* How models mark reasoning and tool calls in a reply. */
#pragma once

#include "text/tokenizer/tokenizer.h"

typedef enum {
    SYNTAX_HERMES,   /* <tool_call>{"name": NAME, "arguments": {...}}</tool_call> */
    SYNTAX_XML,      /* <tool_call><function=NAME><parameter=KEY>...: Qwen3.5, Nanbeige, MiniCPM */
    SYNTAX_CHANNELS, /* messages to=self, to=user or to=TOOL, with ATEM calls: Muse Glimmer */
} reply_syntax;

/* Which part of the reply the model is in at the end of the prompt. */
typedef enum {
    START_ANSWER,
    START_REASONING,
    START_UNDECIDED, /* it may open its reasoning itself; with channels, it names a recipient */
} reply_start;

/* Markers are often tokens of their own. In a parser's input each is one byte that UTF-8 never
 * uses, so no text can be mistaken for one. */
#define THINK_OPEN "\xF8"
#define THINK_CLOSE "\xF9"
#define CALL_OPEN "\xFA"
#define CALL_CLOSE "\xFB"
#define MESSAGE_START "\xFC"
#define MESSAGE_BODY "\xFD"
#define MESSAGE_END "\xFE"
enum { FIRST_MARKER = 0xF8, MARKER_COUNT = 7 };

static inline bool is_marker(char byte) { return (uint8_t)byte >= FIRST_MARKER; }

static inline const char *marker_text(char marker) {
    static const char *const texts[MARKER_COUNT] = {"<think>",      "</think>",  "<tool_call>",
                                                    "</tool_call>", "<|start|>", "<|message|>",
                                                    "<|eom|>"};
    return texts[(uint8_t)marker - FIRST_MARKER];
}

#define WHITE_SPACE " \t\r\n"

static inline bool is_white_space(char byte) { return byte && strchr(WHITE_SPACE, byte); }

static inline slice trim_space(slice text) {
    while (text.length && is_white_space(text.data[text.length - 1])) text.length--;
    while (text.length && is_white_space(text.data[0]))
        text = (slice){text.data + 1, text.length - 1};
    return text;
}

/* Whether a byte can be part of a tool's or parameter's name, in every syntax. */
static inline bool is_name_byte(char byte) {
    return (uint8_t)byte >= ' ' && !is_marker(byte) && !strchr("<>\"\\", byte);
}

/* One turn of a chat: a conversation to an engine request, and its tokens to chat events. */
#pragma once

#include "chat/constraint.h"
#include "chat/syntax/parser.h"
#include "engine/checks.h"

typedef struct {
    part_list parts;      /* the reply so far; parts_next gives its events */
    int reasoning_tokens; /* with their markers */
    bough_finish finish;  /* once DONE has been taken */

    chat_opening opening;
    chat_constraint constraint;
    json *tools;
    slice stops[MAX_STOP_STRINGS];
    bough_token markers[MARKER_COUNT]; /* -1 for those that are spelled, or not looked for */
    reply_text characters;
    reply_parser parser;
} chat_turn;

/* Completes `options` with the prompt and all else that `wanted` asks of the engine; they then
 * borrow from the turn, and the images' files from `wanted`. It takes over the stop strings, which
 * apply to the answer's text alone. */
chat_turn *turn_open(const chat_template *chat, const chat_request *wanted,
                     bough_request_options *options, bough_error *error);
/* Takes each TOKEN and DONE event of the request, which it may bring to an early end. */
bool turn_take(chat_turn *turn, bough_request *request, const bough_event *event,
               bough_error *error);
void turn_close(chat_turn *turn);

/* Whether a finished reply waits for its tools' results. */
static inline bool turn_wants_results(const chat_turn *turn) {
    return turn->parts.calls && turn->finish != BOUGH_FINISH_LENGTH;
}

/* One turn of a chat: turns a conversation into an engine request, and that request's tokens into
 * chat events. */
#pragma once

#include "chat/constraint.h"
#include "chat/syntax/parser.h"
#include "engine/checks.h"

typedef struct {
    part_list parts;      /* the reply so far; parts_next gives its events */
    int reasoning_tokens; /* including the markers around them */
    bough_finish finish;  /* set once the DONE event has been taken */

    chat_opening opening;
    chat_constraint constraint;
    json *tools;
    slice stops[MAX_STOP_STRINGS];
    reply_text characters;
    reply_parser parser;
} chat_turn;

/* Completes `options` with the prompt and all else that `wanted` asks of the engine. The options
 * then point into the turn, and to the images' bytes in `wanted`. The turn handles the stop strings
 * itself, since they apply only to the answer's text. */
chat_turn *turn_open(const chat_template *chat, const chat_request *wanted,
                     bough_request_options *options, bough_error *error);
/* Call it with each TOKEN and DONE event of the request. It may end the request early. */
bool turn_take(chat_turn *turn, bough_request *request, const bough_event *event,
               bough_error *error);
void turn_close(chat_turn *turn);

/* Whether a finished reply waits for its tools' results. */
static inline bool turn_wants_results(const chat_turn *turn) {
    return turn->parts.calls && turn->finish != BOUGH_FINISH_LENGTH;
}

/* Constrained decoding for a chat turn: the grammar for tool calls and JSON answers, and the limit
 * on the length of the reasoning. */
#pragma once

#include "chat/template/opening.h"

/* Start from {0}. */
typedef struct {
    bough_grammar *grammar; /* NULL if any reply will do */
    token_list open, close; /* the tokens that open and close the reasoning */
} chat_constraint;

/* Sets the options' grammar and reasoning settings, which point into `out`. Free `out` even after a
 * failure. */
bool chat_constraint_make(chat_constraint *out, const chat_opening *opening,
                          const chat_request *wanted, bough_request_options *options,
                          bough_error *error);
void chat_constraint_free(chat_constraint *constraint);

/* The grammar of a JSON answer alone, for a raw completion. */
bough_grammar *constraint_json(const chat_request *wanted, bough_error *error);

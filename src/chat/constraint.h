/* What the engine must enforce in a turn: calls, JSON, and the length of the reasoning. */
#pragma once

#include "chat/template/opening.h"

/* Start from {0}. */
typedef struct {
    bough_grammar *grammar; /* NULL if any reply will do */
    token_list open, close; /* of the reasoning */
} chat_constraint;

/* Sets the options' grammar and reasoning, which borrow from `out`. Free it after a failure too. */
bool chat_constraint_make(chat_constraint *out, const chat_opening *opening,
                          const chat_request *wanted, bough_request_options *options,
                          bough_error *error);
void chat_constraint_free(chat_constraint *constraint);

/* The grammar of a JSON answer alone, for a prompt that is no chat. */
bough_grammar *constraint_json(const chat_request *wanted, bough_error *error);

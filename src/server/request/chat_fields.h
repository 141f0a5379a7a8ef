/* The fields of a chat that the APIs share, or spell in ways that do not clash. */
#pragma once

#include "chat/transcript.h"
#include "chat/turn.h"
#include "server/routes.h"

/* Start from {0}. It borrows from the request's body. */
typedef struct {
    chat_request wanted;
    transcript script; /* for APIs whose conversation needs translating; and every API's images */
    buffer callable;
    json *parsed_schema;  /* of the answer, if it came as a string */
    const api_call *call; /* set before the API's reader runs */
    /* A reader sets these if the history changes the settings: an object with an "effort", and one
     * with a "format". They outrank the request's own fields. */
    const json *updated_reasoning, *updated_text;
} chat_fields;

/* Reads an API's own fields: at least `wanted.turns`' messages and tools. */
typedef bool chat_reader(const json *body, chat_fields *out, bough_error *error);

/* Checks the body against the table of fields and runs `read`, then reads reasoning, the choice of
 * tools and the output's format. Call chat_fields_free afterwards, on failure too. */
bool chat_fields_read(const api_call *call, chat_reader *read, chat_fields *out,
                      bough_error *error);
void chat_fields_free(chat_fields *fields);

/* Only the output's format. Call chat_fields_free afterwards. */
bool chat_fields_format(const json *body, chat_fields *out, bough_error *error);
/* Only the prompt and, unless `count` is NULL, its length with the images' tokens. Close `out`
 * after a failure too. */
bool chat_fields_prompt(const api_call *call, chat_reader *read, chat_opening *out, size_t *count,
                        bough_error *error);

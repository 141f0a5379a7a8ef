/* Reads the chat fields that the APIs share, or name in ways that do not clash: reasoning, tool
 * choice and output format. */
#pragma once

#include "chat/transcript.h"
#include "chat/turn.h"
#include "server/routes.h"

/* Start from {0}. It borrows from the request's body. */
typedef struct {
    chat_request wanted;
    /* The translated conversation, for APIs that need one, and the images for all. */
    transcript script;
    buffer callable;
    json *parsed_schema;  /* the answer's schema, if it came as a string */
    const api_call *call; /* set before the API's reader runs */
    /* An API's reader sets these if the history changes the settings: an object with an "effort",
     * and one with a "format". They override the request's own fields. */
    const json *updated_reasoning, *updated_text;
} chat_fields;

/* Reads an API's own fields: at least `wanted.turns`' messages and tools. */
typedef bool chat_reader(const json *body, chat_fields *out, bough_error *error);

/* Checks the body against the field table and runs `read`, then reads the reasoning settings, the
 * tool choice and the output format. Call chat_fields_free afterwards, on failure too. */
bool chat_fields_read(const api_call *call, chat_reader *read, chat_fields *out,
                      bough_error *error);
void chat_fields_free(chat_fields *fields);

/* Reads only the output format. Call chat_fields_free afterwards. */
bool chat_fields_format(const json *body, chat_fields *out, bough_error *error);
/* Renders the prompt without running it. If `count` is not NULL, it gets the prompt's length, image
 * tokens included. Close `out` after a failure too. */
bool chat_fields_prompt(const api_call *call, chat_reader *read, chat_opening *out, size_t *count,
                        bough_error *error);

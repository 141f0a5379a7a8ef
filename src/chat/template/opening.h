/* A chat request, independent of any API, and the prompt that opens its turn. */
#pragma once

#include "chat/template/prompt.h"

typedef enum { EFFORT_UNSET, EFFORT_LOW, EFFORT_MEDIUM, EFFORT_HIGH, EFFORT_XHIGH } chat_effort;

enum { MAX_TOOLS = 2048, MAX_TOOL_NAME = 256 };

/* All borrowed. Zero leaves a choice to the model and its template. */
typedef struct {
    conversation turns; /* its template variables override the next three fields */
    chat_switch thinking, keep_reasoning;
    chat_effort effort;
    int thinking_budget; /* max tokens of reasoning */
    bool continue_last;  /* a final assistant message is the start of the reply */

    bool must_call, single_call;
    slice callable; /* if not empty, the only tools that may be called: names that end with NULs */

    bool json;          /* the answer is a JSON object, */
    const json *schema; /* or whatever this allows */
    bool strict;        /* refuse a schema that cannot be enforced in full */
} chat_request;

typedef struct {
    jinja_output prompt;
    token_list tokens;
    bough_image *images; /* the request's images, in the prompt's order */
    const tokenizer *vocabulary;
    const reply_syntax *syntax;
    reply_start start;
    bool may_think;
    bool drops_space; /* a space at the start of the reply is not part of its text */
    bool continues;   /* the reply continues the last message */
} chat_opening;

/* Fits the conversation to the template, renders it and tokenises it. Close `out` after a failure
 * too. */
bool opening_make(chat_opening *out, const chat_template *chat, const chat_request *wanted,
                  bough_error *error);
void opening_close(chat_opening *opening);

bool opening_check_name_length(slice name, bough_error *error);

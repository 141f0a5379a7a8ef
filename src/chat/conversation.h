/* A conversation in OpenAI's shapes: checking it, and making a template's variables from it. */
#pragma once

#include "chat/prompt.h"
#include "text/jinja/value.h"

/* How a template wants an assistant's past tool calls. Most want neither of these. */
typedef struct {
    bool text_arguments; /* as JSON text, not as an object */
    bool null_content;   /* content that is empty as none, not as "" */
} call_style;

typedef struct {
    const conversation *turns;
    call_style style;
    json *parsed; /* arguments on their way to a value; free it after rendering */
} conversation_reader;

/* conversation.c */
bool conversation_check(const conversation *turns, bough_error *error);

/* variables.c. Sets messages, tools and the rest, from a conversation that has been checked. All
 * but the roles is marked plain. */
void conversation_bind(jinja_run *run, dict *variables, conversation_reader *reader);

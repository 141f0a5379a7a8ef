/* Builds a conversation piece by piece, for callers that do not hold one in OpenAI's shapes. */
#pragma once

#include "chat/prompt.h"

/* Start from {0}. */
typedef struct {
    buffer messages, tools; /* JSON items, with commas between */

    /* The message that is being gathered. */
    const char *role;
    buffer text, reasoning, calls, call_id;

    json *tree;
} transcript;

/* Starts a message. `role` must be a constant. */
void transcript_begin(transcript *out, const char *role);
/* Starts a tool's result. */
void transcript_begin_result(transcript *out, slice call_id);
/* Adds to the message: with a newline between texts, except in an assistant's. */
void transcript_text(transcript *out, slice text);

/* These three go on with an assistant's message if one is being gathered, and else start one. */
void transcript_assistant(transcript *out);
void transcript_reasoning(transcript *out, slice text);
void transcript_call(transcript *out, slice id, slice name, slice arguments);

/* `parameters` may be NULL. */
void transcript_tool(transcript *out, slice name, slice description, const json *parameters,
                     bool strict);

/* Ends the message, and gives a place to go back to; 0 if there are no messages. */
size_t transcript_mark(transcript *out);
void transcript_rewind(transcript *out, size_t mark);

/* Sets `messages` and `tools`. They last until the next of these two calls. */
bool transcript_read(transcript *from, conversation *out, bough_error *error);
void transcript_free(transcript *from);

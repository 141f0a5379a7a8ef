/* Builds a conversation piece by piece, for callers that do not hold one in OpenAI's shapes. */
#pragma once

#include "chat/template/prompt.h"
#include "chat/tool_set.h"

/* It owns the files. Start from {0}. */
typedef struct {
    bough_image *items;
    size_t count, capacity;
} image_list;

/* Takes over the buffer's memory, after a failure too. */
bool image_list_add(image_list *list, buffer *contents, bough_error *error);
void image_list_free(image_list *list);

/* Start from {0}. */
typedef struct {
    buffer messages; /* JSON items, with commas between */
    tool_set tools;

    /* The message that is being gathered. */
    const char *role;
    buffer text, reasoning, calls, call_id;
    buffer parts;    /* JSON items that come before `text`, if the message has images */
    bool after_line; /* `text` ends with what transcript_line added */

    image_list images;

    json *tree;
} transcript;

/* Starts a message. `role` must be a constant. */
void transcript_begin(transcript *out, const char *role);
/* Starts a message, unless one with this role is being gathered. */
void transcript_continue(transcript *out, const char *role);
bool transcript_has_role(const transcript *from, const char *role);
/* Starts a tool's result. */
void transcript_begin_result(transcript *out, slice call_id);
/* Adds to the message: with a newline between texts, except in an assistant's. */
void transcript_text(transcript *out, slice text);
/* Adds a text that has its lines to itself, in an assistant's message too. Frees `text`. */
void transcript_line(transcript *out, buffer *text);
/* Adds the place of an image, whose file the caller adds to `images`. */
void transcript_image(transcript *out);

/* These three go on with an assistant's message if one is being gathered, and else start one. */
void transcript_assistant(transcript *out);
void transcript_reasoning(transcript *out, slice text);
void transcript_call(transcript *out, slice id, slice name, slice arguments);

/* Ends the message, and gives a place to go back to; 0 if there are no messages. */
size_t transcript_mark(transcript *out);
void transcript_rewind(transcript *out, size_t mark);

/* Sets the messages, the tools and the images. They last until the next of these two calls. */
bool transcript_read(transcript *from, conversation *out, bough_error *error);
void transcript_free(transcript *from);

/* Builds a conversation piece by piece, for APIs whose messages are not in OpenAI's format. */
#pragma once

#include "chat/template/prompt.h"
#include "chat/tool_set.h"

/* It owns the images' encoded bytes. Start from {0}. */
typedef struct {
    bough_image *items;
    size_t count, capacity;
} image_list;

/* Takes ownership of the buffer's memory, even on failure. */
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
/* Adds a text on lines of its own, even in an assistant's message. Frees `text`. */
void transcript_line(transcript *out, buffer *text);
/* Adds a placeholder for an image, whose bytes the caller adds to `images`. */
void transcript_image(transcript *out);

/* These three continue the current message if it is the assistant's, and otherwise start one. */
void transcript_assistant(transcript *out);
void transcript_reasoning(transcript *out, slice text);
void transcript_call(transcript *out, slice id, slice name, slice arguments);

/* Ends the message, and returns a mark for transcript_rewind. It is 0 if there are no messages. */
size_t transcript_mark(transcript *out);
void transcript_rewind(transcript *out, size_t mark);

/* Sets the messages, tools and images of `out`. They last until the next call of transcript_read or
 * transcript_free. */
bool transcript_read(transcript *from, conversation *out, bough_error *error);
void transcript_free(transcript *from);

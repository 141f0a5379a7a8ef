/* Converts a message's content parts, in the formats of all three APIs, into text and images. */
#pragma once

#include "chat/transcript.h"
#include "server/routes.h"

/* The state of reading one request's content. */
typedef struct {
    const api_call *call;
    transcript *script;
    /* Set while reading the last message, if that is a user's and neither holds nor follows a tool
     * result. The user can still change that message, so an unusable image in it is an error.
     * Elsewhere a line of text replaces the image. */
    bool newest;
    /* If set, such an error is raised at once, with this prefix. Otherwise the engine raises it
     * later. */
    const char *image_refusal;
    size_t images, pdfs, pdf_text; /* totals so far; they start at 0 */
} content_reader;

/* Adds a part to the current message. A line of text replaces a part that the model cannot take, or
 * whose type is unknown. */
bool content_read_part(content_reader *reader, const json *part, bough_error *error);

/* Reads a member that is absent, a string or an array. `read` gets each part of an array. */
typedef bool part_reader(content_reader *reader, const json *part, bough_error *error);
bool content_read(content_reader *reader, const json *object, const char *name, part_reader *read,
                  bough_error *error);

/* A member that is a string; empty if there is none. */
static inline slice json_text(const json *object, const char *key) {
    return json_string(json_get(object, key));
}

static inline bool has_type(const json *object, const char *type) {
    return slice_is(json_text(object, "type"), type);
}

/* The parts of a message, in the shapes of all three APIs, as text and images. */
#pragma once

#include "chat/transcript.h"
#include "server/routes.h"

/* One for a whole request. */
typedef struct {
    const api_call *call;
    transcript *script;
    /* Set for the last message if it is a user's that neither holds nor follows a tool's result.
     * The user can still change that one, so an image in it that cannot be shown is an error. */
    bool newest;
    /* If set, that error comes at once, after these words. Otherwise the engine gives it later. */
    const char *image_refusal;
    size_t images, pdfs, pdf_text; /* so far; they start at 0 */
} content_reader;

/* Adds a part to the message that is being gathered. A line of text stands in for a part that the
 * model cannot be given, or whose type is unknown. */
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

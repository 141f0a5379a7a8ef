/* The reply parser's input: the text that it has not yet consumed, and pattern matching on that
 * text while it is still growing. */
#pragma once

#include "chat/syntax/markers.h"

/* Start from {0}, with the first two members set. */
typedef struct {
    const marker_set *markers;
    char spelled[MARKER_COUNT + 1]; /* the markers that have no token, and so arrive as text */
    buffer held;                    /* text that may be the start of such a marker */
    buffer text;                    /* whole characters and markers */
    size_t at;                      /* the text before this offset has been consumed */
    bool ended;
} reply_input;

void input_add(reply_input *in, slice characters);
/* Moves the held text to `text`, and adds the marker if it is not 0. */
void input_add_marker(reply_input *in, char marker);
void input_free(reply_input *in);

static inline slice input_rest(const reply_input *in) {
    return (slice){buffer_view(&in->text).data + in->at, in->text.length - in->at};
}
/* A view of the input from `offset` bytes further on, for looking ahead. */
static inline reply_input input_ahead(const reply_input *in, size_t offset) {
    reply_input ahead = *in;
    ahead.at += offset;
    return ahead;
}
/* Consumes `length` bytes, and appends them to `out` with their markers spelled out. */
void input_take(reply_input *in, size_t length, buffer *out);

enum { MATCH_NONE = -1, MATCH_UNSURE = -2 };

typedef struct {
    int pattern;   /* its index; MATCH_UNSURE while more text could change the result */
    size_t before; /* bytes in which no match starts */
    size_t length;
    slice name;
} input_match;

/* Patterns come in a list that ends with NULL; at one place the first wins. Their bytes stand for
 * themselves, except:
 *   ~  any white space, or none      $  the end of the reply
 *   ?  a newline, if there is one    |  what follows must match, but is not part of the match
 *   *  a name                        @  a name of letters, digits and _ . - alone
 * A match gives the first name. */
typedef const char *const *patterns;
#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Several lists as one. Start from {0}. */
enum { MAX_PATTERNS = 15 };
typedef struct {
    const char *items[MAX_PATTERNS + 1];
    int count;
} pattern_list;
/* Returns the new count. NULL adds nothing. */
int patterns_add(pattern_list *list, patterns added);

/* Neither call uses any input. The first looks only at the start, and takes NULL for no patterns.
 */
input_match input_starts(const reply_input *in, patterns wanted);
input_match input_find(const reply_input *in, patterns wanted);
/* Like input_find, but resumes from *searched, for a caller that consumes no input until the result
 * is certain. *searched starts at 0, and is then reset to 0. */
input_match input_find_further(const reply_input *in, patterns wanted, size_t *searched);

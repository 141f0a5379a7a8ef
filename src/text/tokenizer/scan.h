/* Reads JSON in place. A tree of a large vocabulary and its merges would take over 100 MB, and
 * could not hold a token with a NUL in it. */
#pragma once

#include "base/buffer.h"

/* After a failure `failed` stays set and nothing more is read, so a loop checks once, at its end.
 * Copy a scanner to save its position. */
typedef struct {
    slice text; /* valid UTF-8 */
    size_t at;
    bool failed;
    bough_error *error;
} scanner;

/* The first byte of what comes next; 0 at the end. */
char scan_peek(scanner *in);
/* Moves to the next item of an array, or past its end and then gives false. `index` counts the
 * items so far: `for (size_t i = 0; scan_item(in, i); i++)`. */
bool scan_item(scanner *in, size_t index);
/* The same for an object: sets `key`, and moves to the member's value. */
bool scan_member(scanner *in, size_t index, buffer *key);
/* Replaces the contents of `out` with a string's. */
bool scan_string(scanner *in, buffer *out);
/* Skips a value of any kind. Returns it if it is a whole number of up to 15 digits, and otherwise
 * -1. */
int64_t scan_value(scanner *in);

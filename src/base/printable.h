/* Makes text from a model file safe for a message: short, and without terminal control codes. */
#pragma once

#include "base/buffer.h"

typedef struct {
    char text[96];
} printable_text;

static inline bool shown_as_is(char byte) { return byte >= ' ' && byte <= '~'; }

/* Use the result within one expression: `FAIL(error, status, "%s", printable(name).text)`. */
static inline printable_text printable(slice from) {
    printable_text out = {{0}};
    for (size_t i = 0; i < from.length && i + 1 < sizeof out.text; i++)
        out.text[i] = shown_as_is(from.data[i]) ? from.data[i] : '?';
    return out;
}

/* Repairs the near-JSON that models write, as it streams. Valid JSON passes unchanged.
 *
 * It repairs raw control characters and unknown escapes in strings, trailing commas, bare keys, and
 * Python's literals: single quotes, tuples, True, False and None. Anything else is passed on, so
 * the result is not always valid. */
#pragma once

#include "base/json.h"
#include "chat/syntax/markers.h"

/* Start from {0}. */
typedef struct {
    const marker_set *markers; /* needed if the text holds any */
    const char *ends;          /* optional: bytes that end the value, outside of strings */
    char quote;                /* that opened the current string; 0 outside of strings */
    char last;                 /* the last byte outside of strings that was not white space */
    size_t depth;
    char brackets[JSON_MAX_DEPTH]; /* the open ones */
    bool repeats_outermost;        /* a bracket of the outermost one's kind has opened inside it */
    bool done;                     /* the outermost bracket has closed, or one of `ends` is next */
} json_repair;

/* Appends what it can of the text, which may hold markers, and returns how many bytes it consumed.
 * Unless `ended` is set, it leaves any last bytes whose meaning depends on what follows. */
size_t json_repair_add(json_repair *self, slice text, bool ended, buffer *out);
/* Adds the outermost closing bracket, if only that is missing and it can go nowhere but the end. */
void json_repair_close(json_repair *self, buffer *out);
/* Translates True, False or None, which Qwen3.5 learned from its template, to JSON. Returns any
 * other word unchanged. */
slice json_repair_word(slice word);

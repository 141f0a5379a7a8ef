/* Sets of code points, and the parts of a regular expression that name one. */
#pragma once

#include "base/buffer.h"

enum {
    MAX_CODE = 0x10FFFF,
    HIGH_SURROGATE = 0xD800,
    LOW_SURROGATE = 0xDC00,
    LAST_SURROGATE = 0xDFFF
};

typedef struct {
    uint32_t low, high; /* inclusive */
} code_range;

/* Start from {0}; release `items` with free(). */
typedef struct {
    code_range *items;
    size_t count, capacity;
} code_set;

/* Reads a character, an escape, a dot or a [class] from the front of a non-empty pattern, and
 * appends its ranges, sorted and disjoint. */
bool code_set_read(code_set *out, slice *pattern, long *work_left, bough_error *error);

/* Drops the prefix from the front of the pattern, if it is there. */
static inline bool pattern_take(slice *pattern, const char *prefix) {
    if (!slice_starts_with(*pattern, prefix)) return false;
    *pattern = (slice){pattern->data + strlen(prefix), pattern->length - strlen(prefix)};
    return true;
}

/* -1 if it is not one. */
static inline int hex_digit(int c) {
    if (c >= '0' && c <= '9') return c - '0';
    return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -1;
}

static inline uint32_t surrogates_join(uint32_t high, uint32_t low) {
    return 0x10000 + ((high - HIGH_SURROGATE) << 10) + (low - LOW_SURROGATE);
}

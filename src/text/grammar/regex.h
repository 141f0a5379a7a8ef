/* ECMAScript regular expressions, as programs whose steps are conditions on the rest of a text. */
#pragma once

#include "text/grammar/code_set.h"

enum { MAX_REGEX_STEPS = 1 << 16, MAX_REGEX_DEPTH = 64 };

typedef enum {
    REGEX_MATCH,  /* holds for any text */
    REGEX_GO,     /* `next` holds */
    REGEX_SET,    /* a character of the set, then `next` */
    REGEX_EITHER, /* `next` or `other` */
    REGEX_BOTH,   /* `next` and `other` */
    REGEX_UNLESS, /* `next` and not `other` */
    REGEX_START,  /* at the start of the text, `next` */
    REGEX_END,    /* at its end, `next` */
} regex_kind;

typedef struct {
    regex_kind kind;
    int next, other;
    uint32_t first_range, range_count; /* SET: sorted, in the program's `ranges` */
} regex_step;

/* Start from {0}. Step 0 is a MATCH. */
typedef struct {
    regex_step *steps;
    size_t count, capacity;
    code_set ranges;
} regex_program;

/* Adds steps that hold for a text in which the pattern is found; *entry is the first. */
bool regex_compile(regex_program *program, slice pattern, long *work_left, int *entry,
                   bough_error *error);
void regex_free(regex_program *program);

/* Appends a pattern that matches just this text. */
void regex_add_literal(buffer *pattern, slice text);

/* The state of one compilation or rendering: its limits, its arena and its error handling.
 *
 * The run owns all memory, so a failure can longjmp straight back to jinja_attempt. No function
 * that takes a run returns an error. */
#pragma once

#include "base/buffer.h"

#include <setjmp.h>

enum {
    JINJA_MAX_SOURCE = 1 << 20,
    JINJA_MAX_NESTING = 100, /* of blocks and brackets in the source */
    JINJA_MAX_DEPTH = 400,   /* of statements, expressions and values under evaluation */
    JINJA_MAX_STEPS = 200000000,
    JINJA_MAX_MEMORY = 512 << 20,
    JINJA_MAX_TEXT = 64 << 20, /* the output, or any one string */
    JINJA_MAX_RANGE = 100000,  /* as in Jinja's sandbox */
};

typedef struct arena_block arena_block;

typedef struct jinja_run {
    jmp_buf escape;
    bough_error *error;
    int line; /* of the template, for errors; 0 outside it */
    int depth;
    size_t steps, memory;
    bool over_limit;
    arena_block *blocks;
    /* Counts the times that an old value was made to point at a newer one; see jinja_reclaim. */
    size_t pins;
    /* The output so far, followed by any strings that are still being built. */
    buffer text, plain;
    const struct dict *variables;
} jinja_run;

/* Runs `work`; false if it failed. */
bool jinja_attempt(jinja_run *run, void (*work)(jinja_run *, void *), void *context);
_Noreturn void jinja_fail(jinja_run *run, const char *format, ...) PRINTF_LIKE(2);
/* The same, for a limit on the work or the memory of a whole run. */
#define JINJA_FAIL_LIMIT(run, ...) ((run)->over_limit = true, jinja_fail(run, __VA_ARGS__))
/* Fails with "WHAT is not supported". */
_Noreturn void jinja_unsupported(jinja_run *run, const char *format, ...) PRINTF_LIKE(2);
/* Fails with the error that is already in run->error. */
_Noreturn void jinja_escape(jinja_run *run);

/* Charges steps against the run's limit. A step is about the work of one operator, or of reading
 * one character. */
static inline void jinja_spend(jinja_run *run, size_t steps) {
    run->steps += steps;
    if (run->steps > JINJA_MAX_STEPS)
        JINJA_FAIL_LIMIT(run, "the template takes more than %d million steps",
                         JINJA_MAX_STEPS / 1000000);
}
/* For bytes that are copied or searched in bulk. */
static inline void jinja_spend_bytes(jinja_run *run, size_t bytes) {
    jinja_spend(run, 1 + bytes / 16);
}

/* Every recursive function calls these two, which limit the depth of recursion. */
static inline void jinja_enter(jinja_run *run) {
    jinja_spend(run, 1);
    if (++run->depth > JINJA_MAX_DEPTH)
        jinja_fail(run, "calls, expressions or values are nested more than %d deep",
                   JINJA_MAX_DEPTH);
}
static inline void jinja_leave(jinja_run *run) { run->depth--; }

/* The memory is not zeroed. It lasts until the run ends or jinja_reclaim frees it. */
void *jinja_allocate(jinja_run *run, size_t bytes) __attribute__((returns_nonnull));
void jinja_free_blocks(arena_block *blocks);

typedef struct {
    arena_block *block;
    size_t used, pins;
} arena_mark;

arena_mark jinja_mark(const jinja_run *run);
/* Frees what was allocated since the mark, unless something was pinned since. */
void jinja_reclaim(jinja_run *run, arena_mark mark);

/* Spare space around a string's bytes or a list's items. A value that touches either end of the
 * filled part may grow there in place, so repeated concatenation takes linear time. */
typedef struct {
    char *base, *start, *end;
    size_t capacity;
} room;

typedef struct {
    const char *data;
    size_t size;
    room *home; /* may be NULL */
} extent;

/* Finds space for `left` followed by `right`, in a room that has `planes` parallel arrays of its
 * capacity. The caller copies each of the two unless it is already in place. */
char *jinja_place(jinja_run *run, extent left, extent right, size_t planes, room **home);

#include "text/jinja/run.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>

#ifndef JINJA_BLOCK_BYTES
#define JINJA_BLOCK_BYTES (32 << 10)
#endif

enum { ALIGNMENT = 8, SMALL_JOIN = 256 };

struct arena_block {
    arena_block *previous;
    size_t used, size;
    _Alignas(ALIGNMENT) char data[];
};

bool jinja_attempt(jinja_run *run, void (*work)(jinja_run *, void *), void *context) {
    if (setjmp(run->escape)) return false;
    work(run, context);
    return true;
}

void jinja_escape(jinja_run *run) {
    if (run->line) error_prefix(run->error, "template line %d", run->line);
    longjmp(run->escape, 1);
}

void jinja_fail(jinja_run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run->error->message, sizeof run->error->message, format, arguments);
    va_end(arguments);
    run->error->status = BOUGH_INVALID;
    jinja_escape(run);
}

void jinja_unsupported(jinja_run *run, const char *format, ...) {
    char what[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    error_set(run->error, BOUGH_UNSUPPORTED, "%s is not supported", what);
    jinja_escape(run);
}

static void add_block(jinja_run *run, size_t size) {
    if (size > JINJA_MAX_MEMORY - run->memory)
        JINJA_FAIL_LIMIT(run, "the template needs more than %d MiB of memory",
                         JINJA_MAX_MEMORY >> 20);
    arena_block *block = malloc(sizeof *block + size);
    if (!block) {
        FAIL_MEMORY(run->error);
        jinja_escape(run);
    }
    *block = (arena_block){.previous = run->blocks, .size = size};
    run->blocks = block;
    run->memory += size;
}

void *jinja_allocate(jinja_run *run, size_t bytes) {
    bytes = ROUND_UP(bytes, ALIGNMENT);
    if (!run->blocks || bytes > run->blocks->size - run->blocks->used)
        add_block(run, MAX(bytes, JINJA_BLOCK_BYTES));
    jinja_spend(run, bytes / 64);
    void *memory = run->blocks->data + run->blocks->used;
    run->blocks->used += bytes;
    return memory;
}

void jinja_free_blocks(arena_block *blocks) {
    while (blocks) {
        arena_block *previous = blocks->previous;
        free(blocks);
        blocks = previous;
    }
}

arena_mark jinja_mark(const jinja_run *run) {
    return (arena_mark){run->blocks, run->blocks->used, run->pins};
}

void jinja_reclaim(jinja_run *run, arena_mark mark) {
    if (run->pins != mark.pins) return;
    while (run->blocks != mark.block) {
        arena_block *block = run->blocks;
        run->blocks = block->previous;
        run->memory -= block->size;
        free(block);
    }
    run->blocks->used = mark.used;
}

static char *place_anew(jinja_run *run, size_t size, bool appending, size_t planes, room **home) {
    size_t more = 0, less = 0; /* spare bytes at the end that grows, and at the other */
    if (size >= SMALL_JOIN) {
        more = ROUND_UP(size / 2, ALIGNMENT);
        less = ROUND_UP(size / 8, ALIGNMENT);
    }
    size_t capacity = size + more + less;
    room *fresh = *home = jinja_allocate(run, sizeof *fresh + planes * capacity);
    char *base = (char *)(fresh + 1), *start = base + (appending ? less : more);
    *fresh = (room){base, start, start + size, capacity};
    return start;
}

char *jinja_place(jinja_run *run, extent left, extent right, size_t planes, room **home) {
    bool appending = left.size >= right.size;
    room *old = *home = appending ? left.home : right.home;
    if (old && appending && left.data + left.size == old->end &&
        right.size <= (size_t)(old->base + old->capacity - old->end)) {
        old->end += right.size;
        return old->end - right.size - left.size;
    }
    if (old && !appending && right.data == old->start &&
        left.size <= (size_t)(old->start - old->base)) {
        old->start -= left.size;
        return old->start;
    }
    return place_anew(run, left.size + right.size, appending, planes, home);
}

/* Allocation that reports failure. Heap memory is released with free(). */
#pragma once

#include "base/error.h"

#include <stdlib.h>

/* Zeroed, and never NULL for a count of 0. */
void *memory_array(size_t count, size_t size, bough_error *error);
#define NEW(type, error) ((type *)memory_array(1, sizeof(type), error))
#define NEW_ARRAY(type, count, error) ((type *)memory_array(count, sizeof(type), error))

/* Makes room for `needed` items in the heap array whose pointer is at `items`, by doubling.
 * New items are not zeroed. On failure the array is left as it was. */
bool memory_grow(void *items, size_t *capacity, size_t needed, size_t size, bough_error *error);
#define GROW(items, capacity, needed, error)                                                       \
    memory_grow((void *)&(items), &(capacity), needed, sizeof *(items), error)

/* A NUL-terminated heap copy of `length` bytes. */
char *memory_text(const char *text, size_t length, bough_error *error);
char *memory_format(bough_error *error, const char *format, ...) PRINTF_LIKE(2);

/* Zeroed address space that takes memory only where it is touched. */
typedef struct {
    uint8_t *data; /* aligned to a huge page */
    void *mapping;
    size_t mapped;
} region;

/* `huge` asks for huge pages: faster to stream, but committed 2 MiB at a time. */
bool region_open(region *out, size_t bytes, bool huge, bough_error *error);
void region_close(region *memory);
/* Returns the memory of a part of the region to the system. Its contents are then undefined. */
void region_discard(const region *memory, size_t offset, size_t bytes);

/* Hands freed heap memory back to the system, after a load that needed much of it. */
void memory_trim(void);

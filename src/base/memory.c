#include "base/memory.h"

#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { HUGE_PAGE = 2 << 20 };

void *memory_array(size_t count, size_t size, bough_error *error) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) FAIL_MEMORY(error);
    return memory;
}

bool memory_grow(void *items, size_t *capacity, size_t needed, size_t size, bough_error *error) {
    if (needed <= *capacity) return true;
    if (needed > SIZE_MAX / 2 / size) return FAIL_MEMORY(error);
    size_t doubled = *capacity ? *capacity * 2 : 8, room = MAX(needed, doubled);
    void *array;
    memcpy(&array, items, sizeof array);
    array = realloc(array, room * size);
    if (!array) return FAIL_MEMORY(error);
    memcpy(items, &array, sizeof array);
    *capacity = room;
    return true;
}

char *memory_text(const char *text, size_t length, bough_error *error) {
    char *copy = NEW_ARRAY(char, length + 1, error);
    if (copy && length) memcpy(copy, text, length);
    return copy;
}

char *memory_format(bough_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0) return text;
    FAIL_MEMORY(error);
    return NULL;
}

bool region_open(region *out, size_t bytes, bool huge, bough_error *error) {
    size_t mapped = bytes + 2 * (size_t)HUGE_PAGE;
    void *mapping = mmap(NULL, mapped, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) return FAIL_SYSTEM(error, "cannot reserve %zu MiB", bytes >> 20);
#ifdef MADV_HUGEPAGE
    madvise(mapping, mapped, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#else
    (void)huge;
#endif
    size_t lead = (HUGE_PAGE - (uintptr_t)mapping % HUGE_PAGE) % HUGE_PAGE;
    *out = (region){(uint8_t *)mapping + lead, mapping, mapped};
    return true;
}

void region_close(region *memory) {
    if (memory->mapping) munmap(memory->mapping, memory->mapped);
    *memory = (region){0};
}

void region_discard(const region *memory, size_t offset, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t from = ROUND_UP(offset, page), to = (offset + bytes) / page * page;
#ifdef __APPLE__
    const int advice = MADV_FREE;
#else
    const int advice = MADV_DONTNEED;
#endif
    if (from < to) madvise(memory->data + from, to - from, advice);
}

void memory_trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* Fails Bough's own allocations and writes on a test's orders. Those are in a file that FAULTS_FILE
 * names and both map; tests/e2e/faults.py is the other side. */
#include "base/error.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_DEPTH = 16, OWN_FRAMES = 5 /* at most */, PLACES = 1 << 16 };

/* Zero asks for nothing. */
static struct {
    /* One allocation fails: the first from a place where none has. A place is so many callers. */
    atomic_llong depth;
    atomic_llong one_in;    /* allocations fail at random */
    atomic_llong disk_room; /* one more than the bytes that files still take */
    atomic_llong kill;      /* running out of that room is kill -9, and not ENOSPC */
    atomic_llong failures;  /* counted here */
    atomic_ullong places[PLACES];
} * orders;

extern const char __executable_start[], etext[];

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);
int __real_vasprintf(char **out, const char *format, va_list arguments);
int __wrap_vasprintf(char **out, const char *format, va_list arguments);
void *__real_mmap(void *at, size_t size, int access, int flags, int descriptor, off_t offset);
void *__wrap_mmap(void *at, size_t size, int access, int flags, int descriptor, off_t offset);
int __real_pthread_create(pthread_t *out, const pthread_attr_t *how, void *(*run)(void *),
                          void *on);
int __wrap_pthread_create(pthread_t *out, const pthread_attr_t *how, void *(*run)(void *),
                          void *on);
ssize_t __real_write(int descriptor, const void *bytes, size_t length);
ssize_t __wrap_write(int descriptor, const void *bytes, size_t length);
ssize_t __real_pwrite(int descriptor, const void *bytes, size_t length, off_t offset);
ssize_t __wrap_pwrite(int descriptor, const void *bytes, size_t length, off_t offset);

__attribute__((constructor)) static void map_orders(void) {
    const char *path = getenv("FAULTS_FILE");
    INVARIANT(path);
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    INVARIANT(ftruncate(descriptor, sizeof *orders) == 0);
    orders = __real_mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    INVARIANT(orders != MAP_FAILED);
    close(descriptor);
}

/* ---- Memory ---- */

/* By offsets in the program, which are the same in each run of it. */
static uint64_t place_of_call(const void *wrapper, int depth) {
    void *frames[OWN_FRAMES + MAX_DEPTH];
    int count = backtrace(frames, OWN_FRAMES + depth), first = 0;
    while (first < count && frames[first++] != wrapper) continue;
    uint64_t hash = 1;
    for (int i = first; i < count && i < first + depth; i++) {
        uintptr_t offset = (uintptr_t)frames[i] - (uintptr_t)__executable_start;
        if (offset < (uintptr_t)etext - (uintptr_t)__executable_start)
            hash = (hash ^ offset) * 0x9E3779B97F4A7C15;
    }
    return hash | 1;
}

static bool is_first_failure_at(uint64_t place) {
    size_t at = place >> 48;
    while (orders->places[at] && orders->places[at] != place) at = (at + 1) % PLACES;
    if (orders->places[at] || !atomic_exchange(&orders->depth, 0)) return false;
    orders->places[at] = place;
    return true;
}

static bool is_unlucky(long long one_in) {
    static atomic_ullong calls;
    uint64_t mixed = ++calls * 0x9E3779B97F4A7C15;
    return ((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 32) % (uint64_t)one_in == 0;
}

__attribute__((noinline)) static bool fails(void) {
    long long depth = orders->depth, one_in = orders->one_in;
    const void *wrapper = __builtin_return_address(0);
    INVARIANT(depth <= MAX_DEPTH);
    if (!(depth && is_first_failure_at(place_of_call(wrapper, (int)depth))) &&
        !(one_in && is_unlucky(one_in)))
        return false;
    orders->failures++;
    errno = ENOMEM;
    return true;
}

void *__wrap_malloc(size_t size) { return fails() ? NULL : __real_malloc(size); }

void *__wrap_calloc(size_t count, size_t size) {
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) { return fails() ? NULL : __real_realloc(old, size); }

int __wrap_vasprintf(char **out, const char *format, va_list arguments) {
    return fails() ? -1 : __real_vasprintf(out, format, arguments);
}

void *__wrap_mmap(void *at, size_t size, int access, int flags, int descriptor, off_t offset) {
    return fails() ? MAP_FAILED : __real_mmap(at, size, access, flags, descriptor, offset);
}

int __wrap_pthread_create(pthread_t *out, const pthread_attr_t *how, void *(*run)(void *),
                          void *on) {
    return fails() ? EAGAIN : __real_pthread_create(out, how, run, on);
}

/* ---- The disk. As on a real one, the write that fills it is short, and the next one fails. ----
 */

static bool has_room(int descriptor, size_t *length) {
    struct stat status;
    long long room = orders->disk_room;
    if (!room || !*length || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    if (room > 1) {
        if (*length > (size_t)room - 1) *length = (size_t)room - 1;
        atomic_compare_exchange_strong(&orders->disk_room, &room, room - (long long)*length);
        return true;
    }
    orders->failures++;
    if (orders->kill) kill(getpid(), SIGKILL);
    errno = ENOSPC;
    return false;
}

ssize_t __wrap_write(int descriptor, const void *bytes, size_t length) {
    return has_room(descriptor, &length) ? __real_write(descriptor, bytes, length) : -1;
}

ssize_t __wrap_pwrite(int descriptor, const void *bytes, size_t length, off_t offset) {
    return has_room(descriptor, &length) ? __real_pwrite(descriptor, bytes, length, offset) : -1;
}

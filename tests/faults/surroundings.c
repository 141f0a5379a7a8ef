/* A library for LD_PRELOAD that puts a program on a stuck disk, behind a stuck image decoder, or on
 * a file system with made-up times. tests/e2e/surroundings.py is the other side.
 *
 * SURROUNDINGS names a folder. While a gate's file exists there, calls wait at that gate, and leave
 * a file "waiting". */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC visibility push(default)
int jpeg_start_decompress(void *decoder);

#define NEXT(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

static void pass_gate(const char *name) {
    char gate[4096], waiting[4096];
    snprintf(gate, sizeof gate, "%s/%s", getenv("SURROUNDINGS"), name);
    if (access(gate, F_OK) != 0) return;
    snprintf(waiting, sizeof waiting, "%s/waiting", getenv("SURROUNDINGS"));
    close(creat(waiting, 0600));
    while (access(gate, F_OK) == 0) poll(NULL, 0, 5);
}

int jpeg_start_decompress(void *decoder) {
    pass_gate("decoder");
    return NEXT(jpeg_start_decompress)(decoder);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int descriptor, void *out, size_t bytes, off_t offset) {
    pass_gate("disk");
    return NEXT(pread)(descriptor, out, bytes, offset);
}

int fstatat(int folder, const char *name, struct stat *out, int flags) {
    pass_gate("lookups");
    return NEXT(fstatat)(folder, name, out, flags);
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
    struct stat status;
    if (NEXT(fstat)(descriptor, &status) == 0 && S_ISREG(status.st_mode)) pass_gate("writes");
    return NEXT(write)(descriptor, bytes, length);
}

/* With FROZEN_NANOSECONDS, every file was changed at one moment, but for the cached prompts, which
 * expire by their times. */
static int freeze(int result, const char *path, struct stat *status) {
    const char *nanoseconds = getenv("FROZEN_NANOSECONDS");
    if (result == 0 && nanoseconds && S_ISREG(status->st_mode) && !strstr(path, "/prompts/"))
        status->st_mtim = status->st_ctim =
            (struct timespec){.tv_sec = 1000000000, .tv_nsec = strtol(nanoseconds, NULL, 10)};
    return result;
}

int fstat(int descriptor, struct stat *out) {
    char name[64], path[4096] = "";
    snprintf(name, sizeof name, "/proc/self/fd/%d", descriptor);
    if (readlink(name, path, sizeof path - 1) < 0) path[0] = '\0';
    return freeze(NEXT(fstat)(descriptor, out), path, out);
}

int stat(const char *path, struct stat *out) { return freeze(NEXT(stat)(path, out), path, out); }
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop

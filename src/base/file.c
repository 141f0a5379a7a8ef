#include "base/file.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_open(file *out, const char *path, bough_error *error) {
    *out = (file){0};
    /* O_NONBLOCK: opening a FIFO must not hang. It has no effect on regular files. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return FAIL_SYSTEM(error, "cannot open %s", path);
    struct stat status;
    char *copy = NULL;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        FAIL(error, BOUGH_INVALID, "%s is not a regular file", path);
    else
        copy = memory_text(path, strlen(path), error);
    if (!copy) {
        close(descriptor);
        return false;
    }
    *out = (file){copy, descriptor, (uint64_t)status.st_size};
    return true;
}

void file_close(file *source) {
    if (source->path && !source->fetch) close(source->descriptor);
    free(source->path);
    *source = (file){0};
}

/* The page cache holds a file in pieces of up to 2 MiB, and drops only whole pieces. So each piece
 * is dropped by the read that reaches its end. */
static void drop_from_cache(const file *source, uint64_t offset, size_t bytes) {
#ifdef POSIX_FADV_DONTNEED
    const uint64_t piece = 2 << 20;
    uint64_t first = offset / piece * piece, end = (offset + bytes) / piece * piece;
    if (end > first)
        posix_fadvise(source->descriptor, (off_t)first, (off_t)(end - first), POSIX_FADV_DONTNEED);
#else
    (void)source, (void)offset, (void)bytes;
#endif
}

bool file_read_at(const file *source, uint64_t offset, void *out, size_t bytes,
                  bough_error *error) {
    if (source->fetch) return source->fetch(source->context, offset, out, bytes, error);
    for (size_t done = 0; done < bytes;) {
        ssize_t got =
            pread(source->descriptor, (char *)out + done, bytes - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return FAIL_SYSTEM(error, "cannot read %s", source->path);
        if (got == 0)
            return FAIL(error, BOUGH_INVALID, "%s is cut off: it ends before byte %" PRIu64,
                        source->path, offset + bytes);
        done += (size_t)got;
    }
    if (source->uncached) drop_from_cache(source, offset, bytes);
    return true;
}

bool file_read_stream(int descriptor, const char *name, size_t limit, buffer *out,
                      bough_error *error) {
    char chunk[16384];
    for (size_t total = 0; !out->failed;) {
        ssize_t got = read(descriptor, chunk, sizeof chunk);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return FAIL_SYSTEM(error, "cannot read %s", name);
        if (got == 0) break;
        total += (size_t)got;
        if (total > limit)
            return FAIL(error, BOUGH_INVALID, "%s is larger than the limit of %zu bytes", name,
                        limit);
        buffer_add(out, chunk, (size_t)got);
    }
    return buffer_check(out, error);
}

bool file_read_all(const char *path, size_t limit, buffer *out, bough_error *error) {
    file source;
    if (!file_open(&source, path, error)) return false;
    bool ok = file_read_stream(source.descriptor, path, limit, out, error);
    file_close(&source);
    return ok;
}

void file_clean_text(buffer *text) {
    slice from = utf8_skip_bom(buffer_view(text));
    size_t length = 0;
    for (size_t i = 0; i < from.length; i++)
        if (from.data[i] != '\r' || from.data[i + 1] != '\n') text->data[length++] = from.data[i];
    buffer_truncate(text, length);
}

bool path_is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

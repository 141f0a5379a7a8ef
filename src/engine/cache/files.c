#include "engine/cache/files.h"

#include "base/file.h"
#include "base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

enum { FORMAT_VERSION = 2 };

/* Little-endian, with no padding. */
typedef struct {
    char magic[8];
    int32_t version, count;
    cache_key before;
    cache_mark tokens[PAGE_TOKENS]; /* zero from `count` on */
} file_header;

typedef struct {
    char text[CACHE_NAME_BYTES];
} file_name;

static bool is_snapshot(const stored_entry *entry) { return entry->count < PAGE_TOKENS; }

static file_header header_of(cache_key before, const cache_mark *tokens, int count) {
    file_header header = {"BOUGHKV", FORMAT_VERSION, count, before};
    memcpy(header.tokens, tokens, (size_t)count * sizeof *tokens);
    return header;
}

static file_name name_for(cache_key key, bool snapshot) {
    file_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 ".%s", key.high, key.low,
             snapshot ? "state" : "kv");
    return name;
}

static file_name name_of(const stored_entry *entry) {
    return is_snapshot(entry) ? name_for(entry->before, true)
                              : name_for(key_after(entry->before, entry->tokens), false);
}

static uint64_t file_bytes(const cache_files *files, bool snapshot) {
    return sizeof(file_header) + files->pool->page_bytes +
           (snapshot ? files->pool->state_bytes : 0) + sizeof(uint64_t);
}

/* ---- The folder ---- */

static bool check_private(int descriptor, const char *folder, bough_error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return FAIL_SYSTEM(error, "cannot examine %s", folder);
    if (status.st_uid != geteuid())
        return FAIL(error, BOUGH_IO, "%s belongs to another user", folder);
    return !(status.st_mode & (S_IRWXG | S_IRWXO)) || fchmod(descriptor, S_IRWXU) == 0 ||
           FAIL_SYSTEM(error, "cannot make %s private", folder);
}

bool files_open(cache_files *files, const page_pool *pool, const char *folder, bough_error *error) {
    *files = (cache_files){pool, -1};
    /* A write past this limit would end the process with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && file_bytes(files, true) > limit.rlim_cur)
        return FAIL(error, BOUGH_IO, "its files are larger than ulimit -f allows");
    if (!folder_make_parents(folder, error)) return false;
    if (mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
        return FAIL_SYSTEM(error, "cannot make %s", folder);
    files->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (files->folder < 0) return FAIL_SYSTEM(error, "cannot open %s", folder);
    return check_private(files->folder, folder, error);
}

void files_close(cache_files *files) {
    if (files->pool && files->folder >= 0) close(files->folder);
}

/* ---- Finding ---- */

static bool is_complete(const cache_files *files, const struct stat *status, bool snapshot) {
    return S_ISREG(status->st_mode) && (uint64_t)status->st_size == file_bytes(files, snapshot);
}

bool files_have_page(const cache_files *files, cache_key through) {
    struct stat status;
    return fstatat(files->folder, name_for(through, false).text, &status, AT_SYMLINK_NOFOLLOW) ==
               0 &&
           is_complete(files, &status, false);
}

/* Opens the entry's file if it is complete, and holds the entry's tokens or, for a snapshot, the
 * first *count of them. Otherwise returns -1. */
static int open_matching(const cache_files *files, const stored_entry *entry, int *count) {
    int descriptor =
        openat(files->folder, name_of(entry).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) return -1;
    struct stat status;
    file_header found;
    if (fstat(descriptor, &status) == 0 && is_complete(files, &status, is_snapshot(entry)) &&
        pread(descriptor, &found, sizeof found, 0) == sizeof found) {
        *count = is_snapshot(entry) ? MIN(MAX(found.count, 0), entry->count) : PAGE_TOKENS;
        file_header wanted = header_of(entry->before, entry->tokens, *count);
        if (memcmp(&found, &wanted, sizeof found) == 0) return descriptor;
    }
    close(descriptor);
    return -1;
}

int files_snapshot(const cache_files *files, cache_key before, const cache_mark *tokens,
                   int count) {
    stored_entry longest = {before, MIN(count, PAGE_TOKENS - 1)};
    memcpy(longest.tokens, tokens, (size_t)longest.count * sizeof *tokens);
    int descriptor = open_matching(files, &longest, &count);
    if (descriptor < 0) return -1;
    close(descriptor);
    return count;
}

/* ---- Reading and writing ---- */

/* Each stretch is hashed with the sum so far as its seed. */
typedef struct {
    const page_pool *pool;
    file disk;
    bool reading;
    uint8_t *stretch;
    uint64_t offset, sum;
} stream;

static bool move_bytes(stream *self, void *bytes, size_t length) {
    bough_error ignored;
    bool ok = self->reading ? file_read_at(&self->disk, self->offset, bytes, length, &ignored)
                            : descriptor_write(self->disk.descriptor, bytes, length);
    self->offset += length;
    if (ok) self->sum = XXH3_64bits_withSeed(bytes, length, self->sum);
    return ok;
}

static bool move_place(stream *self, place where) {
    size_t total = pages_bytes_at(self->pool, where);
    for (size_t offset = 0; offset < total; offset += STRETCH_BYTES) {
        transfer move = {self->stretch, offset, MIN(total - offset, STRETCH_BYTES), self->reading};
        if (!self->reading) pages_carry(self->pool, where, move);
        if (!move_bytes(self, self->stretch, move.left)) return false;
        if (self->reading) pages_carry(self->pool, where, move);
    }
    return true;
}

/* Removes the file unless all went well. */
static bool move_entry(const cache_files *files, const stored_entry *entry, stream self) {
    file_name name = name_of(entry);
    self.disk.path = name.text;
    file_header header = header_of(entry->before, entry->tokens, entry->count);
    bool ok = move_bytes(&self, &header, sizeof header) && move_place(&self, entry->page) &&
              (!is_snapshot(entry) || move_place(&self, entry->state));
    /* A lost device has given no bytes of its own. */
    bough_error lost;
    ok = ok && (self.reading || loaded_check_devices(files->pool->model, &lost));
    uint64_t expected = self.sum, stored = expected;
    ok = ok && move_bytes(&self, &stored, sizeof stored) && stored == expected;
    if (!ok) unlinkat(files->folder, name.text, 0);
    return ok;
}

bool files_read(const cache_files *files, const stored_entry *entry, uint8_t *stretch) {
    int count, descriptor = open_matching(files, entry, &count);
    if (descriptor < 0) return false;
    stream source = {files->pool, {.descriptor = descriptor}, true};
    source.stretch = stretch;
    bool ok = count == entry->count && move_entry(files, entry, source);
    close(descriptor);
    /* A window's masked slots are read too, so they must hold numbers. */
    if (!ok && is_snapshot(entry)) pages_zero(files->pool, entry->state, stretch, STRETCH_BYTES);
    return ok;
}

void files_write(const cache_files *files, const stored_entry *entry, double used_at,
                 disk_quota *quota, uint8_t *stretch) {
    int count, descriptor = open_matching(files, entry, &count);
    if (descriptor < 0) {
        file_name name = name_of(entry);
        quota_remove(quota, name.text);
        if (!quota_claim(quota, file_bytes(files, is_snapshot(entry)), used_at)) return;
        descriptor = openat(files->folder, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            S_IRUSR | S_IWUSR);
        if (descriptor < 0) return;
        stream target = {files->pool, {.descriptor = descriptor}, false};
        target.stretch = stretch;
        move_entry(files, entry, target);
    }
    quota_mark(descriptor, used_at);
    close(descriptor);
}

void files_remove_snapshot(const cache_files *files, const stored_entry *entry, disk_quota *quota) {
    if (files_snapshot(files, entry->before, entry->tokens, entry->count) == entry->count)
        quota_remove(quota, name_of(entry).text);
}

#include "engine/kv_cache/disk/files.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t sealed_bytes(uint64_t plain) {
    return plain + DIVIDE_UP(plain, STRETCH_BYTES) * sizeof(record_header);
}

uint64_t files_bytes(const cache_files *files, cache_file_kind kind) {
    return sealed_bytes(files->pool->kv_bytes) +
           (kind == FILE_SNAPSHOT ? sealed_bytes(files->pool->state_bytes) : 0);
}

cache_file_name files_name(cache_file_kind kind, cache_key key) {
    digest name = key_derive(key, "name");
    return cache_entry_name(kind, name.words[0], name.words[1]);
}

bool files_open(cache_files *files, const page_pool *pool, const char *folder, bough_error *error) {
    *files = (cache_files){.pool = pool, .folder = cache_folder_open(folder, error)};
    /* Writing past the file size limit would kill the process with SIGXFSZ. */
    struct rlimit limit;
    return files->folder >= 0 &&
           (getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
            files_bytes(files, FILE_SNAPSHOT) <= limit.rlim_cur ||
            FAIL(error, BOUGH_IO, "its files are larger than ulimit -f allows"));
}

void files_close(cache_files *files) {
    if (files->pool && files->folder >= 0) close(files->folder);
}

static bool is_usable(const cache_files *files, const struct stat *status, cache_file_kind kind) {
    return S_ISREG(status->st_mode) && (uint64_t)status->st_size == files_bytes(files, kind) &&
           !cache_has_expired(timespec_seconds(status->st_mtim));
}

bool files_have(const cache_files *files, cache_file_kind kind, cache_key key) {
    if (!files_bytes(files, kind)) return true;
    struct stat status;
    return fstatat(files->folder, files_name(kind, key).text, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           is_usable(files, &status, kind);
}

/* ---- A file's records ---- */

typedef enum { MOVED, FILE_FAILED, ABANDONED } outcome;

typedef struct {
    const page_pool *pool;
    const stored_entry *entry;
    sealer *cipher;
    file disk;
    uint64_t offset;
} open_entry;

/* Handles the file's next record, which holds the range `move` of a page or state. */
typedef outcome record_step(open_entry *self, place where, transfer move);

static outcome verify_record(open_entry *self, place where, transfer move) {
    (void)where;
    bough_error ignored;
    bool ok = file_read_at(&self->disk, self->offset, &self->cipher->record,
                           sizeof(record_header) + move.left, &ignored) &&
              sealer_unseal(self->cipher, move.left);
    return ok ? MOVED : FILE_FAILED;
}

static outcome read_record(open_entry *self, place where, transfer move) {
    if (verify_record(self, where, move) != MOVED) return FILE_FAILED;
    move.to_device = true;
    return lease_transfer(self->entry->lease, self->pool, where, move) ? MOVED : ABANDONED;
}

static outcome write_record(open_entry *self, place where, transfer move) {
    bough_error lost; /* bytes read from a lost device are not valid, and must not be saved */
    if (!lease_transfer(self->entry->lease, self->pool, where, move) ||
        !pages_check_devices(self->pool, &lost) || !sealer_seal(self->cipher, move.left))
        return ABANDONED;
    size_t length = sizeof(record_header) + move.left;
    return descriptor_write(self->disk.descriptor, &self->cipher->record, length) ? MOVED
                                                                                  : FILE_FAILED;
}

static outcome each_record(open_entry *self, record_step *handle) {
    const stored_entry *entry = self->entry;
    const place places[] = {entry->page, entry->state};
    sealer_start_file(self->cipher, entry->key);
    for (int i = 0; i <= (entry->kind == FILE_SNAPSHOT); i++) {
        size_t total = pages_bytes_at(self->pool, places[i]);
        for (size_t at = 0; at < total; at += STRETCH_BYTES) {
            transfer move = {self->cipher->record.bytes, at, MIN(total - at, STRETCH_BYTES)};
            outcome result = handle(self, places[i], move);
            if (result != MOVED) return result;
            self->offset += sizeof(record_header) + move.left;
        }
    }
    return MOVED;
}

/* ---- Reading and writing ---- */

static bool read_with(const cache_files *files, const stored_entry *entry, sealer *cipher,
                      record_step *handle) {
    if (!files_bytes(files, entry->kind)) return true;
    cache_file_name name = files_name(entry->kind, entry->key);
    int descriptor =
        openat(files->folder, name.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) return false;
    open_entry source = {files->pool, entry, cipher, {.path = name.text, .descriptor = descriptor}};
    struct stat status;
    bool whole = fstat(descriptor, &status) == 0 && is_usable(files, &status, entry->kind);
    outcome result = whole ? each_record(&source, handle) : ABANDONED;
    close(descriptor);
    if (result == FILE_FAILED) unlinkat(files->folder, name.text, 0);
    return result == MOVED;
}

bool files_read(const cache_files *files, const stored_entry *entry, sealer *cipher) {
    return read_with(files, entry, cipher, read_record);
}

bool files_verify(const cache_files *files, const stored_entry *entry, sealer *cipher) {
    return read_with(files, entry, cipher, verify_record);
}

bool files_write(const cache_files *files, const stored_entry *entry, double used_at,
                 disk_quota *quota, sealer *cipher, bough_error *error) {
    cache_file_name name = files_name(entry->kind, entry->key);
    uint64_t bytes = files_bytes(files, entry->kind);
    quota_remove(quota, &name);
    if (!quota_claim(quota, &name, bytes, used_at)) return quota_check_disk(quota, bytes, error);
    int descriptor = openat(files->folder, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            S_IRUSR | S_IWUSR);
    /* Another process may be writing the same entry. */
    if (descriptor < 0) return errno == EEXIST || FAIL_SYSTEM(error, "cannot make a file");
    open_entry target = {files->pool, entry, cipher, {.descriptor = descriptor}};
    outcome result = each_record(&target, write_record);
    if (result == FILE_FAILED) error_system(error, "cannot write a file");
    close(descriptor);
    if (result == MOVED)
        cache_folder_touch(files->folder, &name, used_at);
    else
        unlinkat(files->folder, name.text, 0);
    return result != FILE_FAILED;
}

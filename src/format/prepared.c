#include "format/prepared.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/units.h"
#include "format/identity.h"
#include "format/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    ROWS_AT_ONCE = 256,
    DISK_SPARE_BYTES = 256 << 20, /* a copy never takes the last of a disk */
};

typedef struct {
    tensor stand_in; /* first, so that a pointer to it leads back here */
    const tensor *original;
    prepared *copy;
    uint64_t start; /* of its sums, which its rows follow */
    size_t row_bytes;
} kept_tensor;

struct prepared {
    shelf_place place;
    file disk; /* the complete copy, or the partial one */
    bool is_new;
    kept_tensor *tensors;
    size_t count;
    uint64_t rows, bytes;
    atomic_uint_fast64_t rows_written;
    atomic_int write_errno;
};

/* ---- Rows ---- */

/* A run of at most ROWS_AT_ONCE rows, and where it is kept. */
typedef struct {
    const kept_tensor *kept;
    uint8_t *rows;
    size_t count;
    uint64_t sums_at, rows_at;
} row_run;

static void sum_rows(const row_run *run, uint64_t *sums) {
    size_t size = run->kept->row_bytes;
    uint64_t seed = run->kept->copy->place.header.key + run->rows_at;
    for (size_t i = 0; i < run->count; i++)
        sums[i] = XXH3_64bits_withSeed(run->rows + i * size, size, seed + i * size);
}

static bool read_run(const row_run *run) {
    const file *disk = &run->kept->copy->disk;
    uint64_t stored[ROWS_AT_ONCE], found[ROWS_AT_ONCE];
    bough_error ignored;
    if (!file_read_at(disk, run->sums_at, stored, run->count * sizeof *stored, &ignored) ||
        !file_read_at(disk, run->rows_at, run->rows, run->count * run->kept->row_bytes, &ignored))
        return false;
    sum_rows(run, found);
    return memcmp(stored, found, run->count * sizeof *stored) == 0;
}

/* After one failure it writes no more. */
static void write_at(prepared *copy, uint64_t offset, const void *bytes, size_t length) {
    for (size_t done = 0; done < length && !copy->write_errno;) {
        ssize_t wrote = pwrite(copy->disk.descriptor, (const char *)bytes + done, length - done,
                               (off_t)(offset + done));
        if (wrote > 0) done += (size_t)wrote;
        if (wrote < 0 && errno != EINTR) copy->write_errno = errno;
    }
}

static void write_run(const row_run *run) {
    prepared *copy = run->kept->copy;
    uint64_t sums[ROWS_AT_ONCE];
    sum_rows(run, sums);
    write_at(copy, run->rows_at, run->rows, run->count * run->kept->row_bytes);
    write_at(copy, run->sums_at, sums, run->count * sizeof *sums);
    copy->rows_written += run->count;
}

static bool read_rows(const tensor *self, int64_t first, int64_t count, void *out,
                      bough_error *error) {
    const kept_tensor *kept = (const kept_tensor *)self;
    uint64_t rows_start = kept->start + (uint64_t)self->rows * sizeof(uint64_t);
    for (int64_t row = first; row < first + count; row += ROWS_AT_ONCE) {
        row_run run = {kept, (uint8_t *)out + (size_t)(row - first) * kept->row_bytes,
                       (size_t)MIN(first + count - row, ROWS_AT_ONCE),
                       kept->start + (uint64_t)row * sizeof(uint64_t),
                       rows_start + (uint64_t)row * kept->row_bytes};
        if (!kept->copy->is_new && read_run(&run)) continue;
        if (!tensor_read(kept->original, row, (int64_t)run.count, run.rows, error)) return false;
        write_run(&run);
    }
    return true;
}

/* ---- Opening ---- */

static bool lay_out(prepared *copy, const checkpoint *files, bough_error *error) {
    copy->tensors = NEW_ARRAY(kept_tensor, checkpoint_tensor_count(files), error);
    if (!copy->tensors) return false;
    copy->bytes = sizeof(shelf_header);
    for (size_t i = 0; i < checkpoint_tensor_count(files); i++) {
        const tensor *original = checkpoint_tensor(files, i);
        if (type_is_float(original->type)) continue;
        kept_tensor *kept = &copy->tensors[copy->count++];
        *kept = (kept_tensor){*original, original, copy, copy->bytes,
                              type_bytes(original->type, (size_t)original->columns)};
        kept->stand_in.stand_in = read_rows;
        copy->rows += (uint64_t)original->rows;
        copy->bytes += (uint64_t)original->rows * (sizeof(uint64_t) + kept->row_bytes);
    }
    return true;
}

/* It is opened for writing too, where that is allowed, so that it can be repaired. */
static bool open_complete(prepared *copy) {
    char *path = copy->place.path;
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW), refusal = errno;
    bool writable = descriptor >= 0;
    if (!writable) descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return false;
    copy->disk = (file){path, descriptor};
    shelf_header header;
    bough_error ignored;
    if (lseek(descriptor, 0, SEEK_END) == (off_t)copy->bytes &&
        file_read_at(&copy->disk, 0, &header, sizeof header, &ignored) &&
        memcmp(&header, &copy->place.header, sizeof header) == 0) {
        copy->write_errno = writable ? 0 : refusal;
        return true;
    }
    close(descriptor);
    return false;
}

static bool check_room(const prepared *copy, int descriptor, bough_error *error) {
    struct statvfs disk;
    /* Some network file systems report no blocks at all. */
    if (fstatvfs(descriptor, &disk) != 0 || !disk.f_blocks) return true;
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    return copy->bytes + DISK_SPARE_BYTES <= room ||
           FAIL(error, BOUGH_IO, "it needs %s and leaves %s spare, but the disk has %s free",
                size_in_words(copy->bytes).text, size_in_words(DISK_SPARE_BYTES).text,
                size_in_words(room).text);
}

/* A write past this limit would end the process with SIGXFSZ. */
static bool check_size_limit(const prepared *copy, bough_error *error) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || copy->bytes <= limit.rlim_cur ||
           FAIL(error, BOUGH_IO, "it needs %s, but ulimit -f allows %s",
                size_in_words(copy->bytes).text, size_in_words(limit.rlim_cur).text);
}

static bool open_disk(prepared *copy, bough_error *error) {
    bool may_write = check_size_limit(copy, error);
    if (open_complete(copy)) {
        if (!may_write) copy->write_errno = EFBIG;
        return true;
    }
    int descriptor = may_write ? shelf_claim(&copy->place, error) : -1;
    if (descriptor < 0) return false;
    bool finished_meanwhile = open_complete(copy);
    if (!finished_meanwhile) unlink(copy->place.path); /* a stale one makes room */
    if (finished_meanwhile || !check_room(copy, descriptor, error)) {
        unlink(copy->place.partial);
        close(descriptor);
        return finished_meanwhile;
    }
    copy->disk = (file){copy->place.partial, descriptor};
    copy->is_new = true;
    write_at(copy, 0, &copy->place.header, sizeof copy->place.header);
    return true;
}

prepared *prepared_open(const checkpoint *files, const char *path, const char *folder,
                        bough_error *why) {
    why->status = BOUGH_OK;
    prepared *copy = checkpoint_mix(files) ? NEW(prepared, why) : NULL;
    if (!copy) return NULL;
    if (lay_out(copy, files, why) && copy->count &&
        shelf_locate(&copy->place, folder, path, checkpoint_mix(files), why) &&
        checkpoint_identity(files, &copy->place.header.key, why)) {
        shelf_sweep(folder);
        if (open_disk(copy, why)) return copy;
    }
    free(copy->tensors);
    free(copy);
    return NULL;
}

const tensor *prepared_tensor(const prepared *copy, const tensor *original) {
    for (size_t i = 0; i < copy->count; i++)
        if (copy->tensors[i].original == original) return &copy->tensors[i].stand_in;
    return original;
}

/* ---- Closing ---- */

static prepared_outcome finish(prepared *copy, bough_error *why) {
    if (!copy->is_new && !copy->rows_written) return PREPARED_READ;
    if (copy->is_new && !copy->write_errno) {
        if (copy->rows_written < copy->rows) {
            error_set(why, BOUGH_CANCELLED, "the load did not finish");
            return PREPARED_WITHOUT;
        }
        if (fsync(copy->disk.descriptor) != 0 || rename(copy->disk.path, copy->place.path) != 0)
            copy->write_errno = errno;
    }
    if (!copy->write_errno) return copy->is_new ? PREPARED_WRITTEN : PREPARED_REPAIRED;
    errno = copy->write_errno;
    error_system(why, "cannot %s %s", copy->is_new ? "write" : "repair", copy->disk.path);
    return PREPARED_WITHOUT;
}

prepared_outcome prepared_close(prepared *copy, bough_error *why) {
    prepared_outcome outcome = finish(copy, why);
    if (copy->is_new && outcome == PREPARED_WITHOUT) unlink(copy->place.partial);
    close(copy->disk.descriptor);
    free(copy->tensors);
    free(copy);
    return outcome;
}

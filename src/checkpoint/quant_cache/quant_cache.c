#include "checkpoint/quant_cache/quant_cache.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/units.h"
#include "checkpoint/quant_cache/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    /* Raise this whenever tensor_read starts to give different bytes for the same files, shapes and
     * types. */
    QUANTISER_VERSION = 1,
    ROWS_AT_ONCE = 256,
    DISK_SPARE_BYTES = 256 << 20, /* free space that a copy must leave on the disk */
};

typedef struct {
    tensor stand_in; /* first, so that a pointer to it is also one to this struct */
    const tensor *original;
    quant_cache *copy;
    uint64_t start; /* the offset of its checksums, which its rows follow */
    size_t row_bytes;
} kept_tensor;

/* A copy's first bytes. */
typedef struct {
    quant_cache_header header;
    uint64_t voucher; /* see voucher_for */
} copy_start;

struct quant_cache {
    const checkpoint *files;
    scan_settings scan;
    uint64_t recipe; /* a hash of all that the contents depend on, except the stored weights */
    uint64_t stamp;  /* of the model's files, before any of them was read */
    bool has_key;    /* place.header.key has been worked out from the weights */
    quant_cache_place place;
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

/* After one failed write, later calls do nothing. */
static void write_at(quant_cache *copy, uint64_t offset, const void *bytes, size_t length) {
    for (size_t done = 0; done < length && !copy->write_errno;) {
        ssize_t wrote = pwrite(copy->disk.descriptor, (const char *)bytes + done, length - done,
                               (off_t)(offset + done));
        if (wrote > 0) done += (size_t)wrote;
        if (wrote < 0 && errno != EINTR) copy->write_errno = errno;
    }
}

static void write_run(const row_run *run) {
    quant_cache *copy = run->kept->copy;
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

static bool lay_out(quant_cache *copy, const checkpoint *files, bough_error *error) {
    copy->tensors = NEW_ARRAY(kept_tensor, checkpoint_tensor_count(files), error);
    if (!copy->tensors) return false;
    copy->bytes = sizeof(copy_start);
    if (!fingerprint_settings(files, &copy->recipe, error)) return false;
    copy->recipe = fingerprint_add(copy->recipe, QUANTISER_VERSION);
    for (size_t i = 0; i < checkpoint_tensor_count(files); i++) {
        const tensor *original = checkpoint_tensor(files, i);
        if (type_is_float(original->type)) continue;
        kept_tensor *kept = &copy->tensors[copy->count++];
        *kept = (kept_tensor){*original, original, copy, copy->bytes, tensor_row_bytes(original)};
        copy->recipe = fingerprint_add_shape(copy->recipe, original);
        kept->stand_in.stand_in = read_rows;
        copy->rows += (uint64_t)original->rows;
        copy->bytes += (uint64_t)original->rows * (sizeof(uint64_t) + kept->row_bytes);
    }
    return true;
}

/* Reads all the weights that the copy is made from, unless that has been done. */
static bool find_key(quant_cache *copy, bough_error *error) {
    if (copy->has_key) return true;
    const tensor **originals = NEW_ARRAY(const tensor *, copy->count, error);
    for (size_t i = 0; originals && i < copy->count; i++) originals[i] = copy->tensors[i].original;
    uint64_t sources = 0;
    copy->has_key =
        originals && fingerprint_sources(originals, copy->count, copy->scan, &sources, error);
    copy->place.header.key = fingerprint_add(copy->recipe, sources);
    free((void *)originals);
    return copy->has_key;
}

/* A voucher records that the model's files, with their present stamp, were found to have this key.
 * It saves hashing the weights again. */
static uint64_t voucher_for(const quant_cache *copy, uint64_t key) {
    return fingerprint_add(fingerprint_add(copy->recipe, copy->stamp), key);
}

static void write_start(quant_cache *copy) {
    const copy_start start = {copy->place.header, voucher_for(copy, copy->place.header.key)};
    write_at(copy, 0, &start, sizeof start);
}

/* The model's weights are hashed again only if the files' stamp no longer matches the voucher. */
static bool is_current(quant_cache *copy, const copy_start *found) {
    quant_cache_header wanted = copy->place.header;
    wanted.key = found->header.key;
    if (memcmp(&found->header, &wanted, sizeof wanted) != 0) return false;
    if (copy->stamp && found->voucher == voucher_for(copy, wanted.key)) {
        copy->place.header = wanted;
        return true;
    }
    bough_error ignored;
    if (!find_key(copy, &ignored) || copy->place.header.key != wanted.key) return false;
    if (copy->stamp) write_start(copy);
    return true;
}

/* It is opened for writing too, where that is allowed, so that it can be repaired. */
static bool open_complete(quant_cache *copy, bool may_write) {
    char *path = copy->place.path;
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW), refusal = errno;
    bool writable = descriptor >= 0;
    if (!writable) descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return false;
    copy->disk = (file){path, descriptor};
    copy->write_errno = !writable ? refusal : may_write ? 0 : EFBIG;
    copy_start found;
    bough_error ignored;
    if (lseek(descriptor, 0, SEEK_END) == (off_t)copy->bytes &&
        file_read_at(&copy->disk, 0, &found, sizeof found, &ignored) && is_current(copy, &found))
        return true;
    copy->write_errno = 0;
    close(descriptor);
    return false;
}

static bool check_room(const quant_cache *copy, int descriptor, bough_error *error) {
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
static bool check_size_limit(const quant_cache *copy, bough_error *error) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || copy->bytes <= limit.rlim_cur ||
           FAIL(error, BOUGH_IO, "it needs %s, but ulimit -f allows %s",
                size_in_words(copy->bytes).text, size_in_words(limit.rlim_cur).text);
}

static bool open_disk(quant_cache *copy, bough_error *error) {
    bool may_write = check_size_limit(copy, error);
    if (open_complete(copy, may_write)) return true;
    /* The key is computed before the file is claimed, because other processes take a writer that
     * writes nothing for a stuck one. */
    int descriptor =
        may_write && find_key(copy, error) ? quant_cache_claim(&copy->place, error) : -1;
    if (descriptor < 0) return false;
    bool finished_meanwhile = open_complete(copy, true);
    if (!finished_meanwhile) unlink(copy->place.path); /* frees a stale copy's space */
    if (finished_meanwhile || !check_room(copy, descriptor, error)) {
        unlink(copy->place.partial);
        close(descriptor);
        return finished_meanwhile;
    }
    copy->disk = (file){copy->place.partial, descriptor};
    copy->is_new = true;
    write_start(copy);
    return true;
}

quant_cache *quant_cache_open(const checkpoint *files, const char *path, const char *folder,
                              scan_settings scan, bough_error *why) {
    why->status = BOUGH_OK;
    quant_cache *copy = checkpoint_preset(files) ? NEW(quant_cache, why) : NULL;
    if (!copy) return NULL;
    copy->files = files;
    copy->scan = scan;
    copy->stamp = checkpoint_stamp(files);
    if (lay_out(copy, files, why) && copy->count &&
        quant_cache_locate(&copy->place, folder, path, checkpoint_preset(files), why)) {
        quant_cache_sweep(folder);
        if (open_disk(copy, why)) return copy;
    }
    free(copy->tensors);
    free(copy);
    return NULL;
}

bool quant_cache_is_complete(const quant_cache *copy) { return !copy->is_new; }

const tensor *quant_cache_tensor(const quant_cache *copy, const tensor *original) {
    for (size_t i = 0; i < copy->count; i++)
        if (copy->tensors[i].original == original) return &copy->tensors[i].stand_in;
    return original;
}

/* ---- Closing ---- */

static quant_cache_outcome finish(quant_cache *copy, bough_error *why) {
    if (!copy->is_new && !copy->rows_written) return QUANT_CACHE_READ;
    if (copy->is_new && !copy->write_errno) {
        if (copy->rows_written < copy->rows) {
            error_set(why, BOUGH_CANCELLED, "the load did not finish");
            return QUANT_CACHE_WITHOUT;
        }
        if (checkpoint_stamp(copy->files) != copy->stamp) {
            error_set(why, BOUGH_IO, "the model's files changed during the load");
            return QUANT_CACHE_WITHOUT;
        }
        if (fsync(copy->disk.descriptor) != 0 || rename(copy->disk.path, copy->place.path) != 0)
            copy->write_errno = errno;
    }
    if (!copy->write_errno) return copy->is_new ? QUANT_CACHE_WRITTEN : QUANT_CACHE_REPAIRED;
    errno = copy->write_errno;
    error_system(why, "cannot %s %s", copy->is_new ? "write" : "repair", copy->disk.path);
    return QUANT_CACHE_WITHOUT;
}

quant_cache_outcome quant_cache_close(quant_cache *copy, bough_error *why) {
    quant_cache_outcome outcome = finish(copy, why);
    if (copy->is_new && outcome == QUANT_CACHE_WITHOUT) unlink(copy->place.partial);
    close(copy->disk.descriptor);
    free(copy->tensors);
    free(copy);
    return outcome;
}

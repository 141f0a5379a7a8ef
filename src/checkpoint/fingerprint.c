#include "checkpoint/fingerprint.h"

#include "base/folder.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "base/topology.h"
#include "checkpoint/tensors/tensor_transform.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { CHUNK_BYTES = 1 << 20 };

uint64_t fingerprint_add(uint64_t hash, uint64_t number) {
    const uint64_t both[] = {hash, number};
    return XXH3_64bits(both, sizeof both);
}

static uint64_t add_bytes(uint64_t hash, const void *bytes, size_t length) {
    return fingerprint_add(hash, XXH3_64bits(bytes, length));
}

static uint64_t add_text(uint64_t hash, const char *text) {
    return add_bytes(hash, text, strlen(text));
}

uint64_t fingerprint_add_shape(uint64_t hash, const tensor *weights) {
    const int64_t shape[] = {weights->rows, weights->columns};
    hash = add_text(add_text(hash, weights->name), TYPE_INFO[weights->type].name);
    return add_bytes(hash, shape, sizeof shape);
}

/* ---- Tensors ---- */

uint64_t fingerprint_rows(const tensor *weights, int64_t first, int64_t count, const void *rows) {
    size_t size = tensor_row_bytes(weights);
    uint64_t sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += add_bytes((uint64_t)(first + i), (const uint8_t *)rows + (size_t)i * size, size);
    return sum;
}

static bool hash_tensor(const tensor *weights, uint64_t *out, bough_error *error) {
    int64_t step = (int64_t)DIVIDE_UP(CHUNK_BYTES, tensor_row_bytes(weights));
    uint8_t *rows =
        memory_array((size_t)MIN(step, weights->rows), tensor_row_bytes(weights), error);
    bool ok = rows != NULL;
    *out = 0;
    for (int64_t first = 0; ok && first < weights->rows; first += step) {
        int64_t count = MIN(step, weights->rows - first);
        ok = tensor_read(weights, first, count, rows, error);
        if (ok) *out += fingerprint_rows(weights, first, count, rows);
    }
    free(rows);
    return ok;
}

typedef struct {
    const tensor *const *tensors;
    uint64_t *hashes;
    atomic_bool failed;
    bough_error *error;
    load_progress progress;
    pthread_mutex_t reporting;
    uint64_t done_bytes, total_bytes;
} hash_job;

static void report(hash_job *job, uint64_t bytes) {
    if (!job->progress.report) return;
    pthread_mutex_lock(&job->reporting);
    job->done_bytes += bytes;
    job->progress.report(job->progress.context, "checking the weights", job->done_bytes,
                         job->total_bytes);
    pthread_mutex_unlock(&job->reporting);
}

static void hash_task(void *context, int index, int worker) {
    (void)worker;
    hash_job *job = context;
    bough_error error;
    if (job->failed) return;
    if (hash_tensor(job->tensors[index], &job->hashes[index], &error))
        report(job, tensor_bytes(job->tensors[index]));
    else if (!atomic_exchange(&job->failed, true))
        *job->error = error;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the tasks write the hashes */
bool fingerprint_tensors(const tensor *const *tensors, size_t count, scan_settings settings,
                         uint64_t *hashes, bough_error *error) {
    pool *workers = pool_open(settings.threads ? settings.threads : topology_threads(), error);
    if (!workers) return false;
    hash_job job = {.tensors = tensors,
                    .hashes = hashes,
                    .error = error,
                    .progress = settings.progress,
                    .reporting = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < count; i++) job.total_bytes += tensor_bytes(tensors[i]);
    report(&job, 0);
    pool_run(workers, (int)count, hash_task, &job);
    pool_close(workers);
    return !job.failed;
}

/* ---- Their sources ---- */

/* A stored tensor, to be read as it is. */
typedef struct {
    const stored_tensor *piece;
    tensor_transform source;
    tensor weights;
} raw_tensor;

static int by_name(const void *left, const void *right) {
    return strcmp(((const raw_tensor *)left)->piece->name,
                  ((const raw_tensor *)right)->piece->name);
}

/* Lists each piece once, although several tensors may be cut from it. Returns their count. */
static size_t list_pieces(const tensor *const *tensors, size_t count, raw_tensor *raw,
                          const tensor **list) {
    size_t total = 0, distinct = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < tensors[i]->source->piece_count; k++)
            raw[total++].piece = tensors[i]->source->pieces[k];
    qsort(raw, total, sizeof *raw, by_name);
    for (raw_tensor *each = raw; each < raw + total; each++) {
        if (each > raw && each->piece == each[-1].piece) continue;
        each->source = (tensor_transform){.pieces = &each->piece, .piece_count = 1};
        each->weights = (tensor){.name = each->piece->name,
                                 .type = each->piece->type,
                                 .rows = each->piece->rows,
                                 .columns = each->piece->columns,
                                 .source = &each->source};
        list[distinct++] = &each->weights;
    }
    return distinct;
}

bool fingerprint_sources(const tensor *const *tensors, size_t count, scan_settings settings,
                         uint64_t *out, bough_error *error) {
    size_t most = 0;
    for (size_t i = 0; i < count; i++) most += tensors[i]->source->piece_count;
    raw_tensor *raw = NEW_ARRAY(raw_tensor, most, error);
    const tensor **list = NEW_ARRAY(const tensor *, most, error);
    uint64_t *hashes = NEW_ARRAY(uint64_t, most, error);
    bool ok = raw && list && hashes;
    size_t pieces = ok ? list_pieces(tensors, count, raw, list) : 0;
    ok = ok && fingerprint_tensors(list, pieces, settings, hashes, error);
    *out = 0;
    for (size_t i = 0; ok && i < pieces; i++)
        *out = fingerprint_add(fingerprint_add_shape(*out, list[i]), hashes[i]);
    free(raw);
    free((void *)list);
    free(hashes);
    return ok;
}

/* ---- Files ---- */

/* Folds a file's first bytes into a hash. */
static bool add_start(uint64_t *hash, const file *in, uint64_t bytes, bough_error *error) {
    uint8_t chunk[1 << 16];
    for (uint64_t at = 0; at < bytes; at += sizeof chunk) {
        size_t length = (size_t)MIN(bytes - at, sizeof chunk);
        if (!file_read_at(in, at, chunk, length, error)) return false;
        *hash = add_bytes(*hash, chunk, length);
    }
    return true;
}

/* A GGUF may keep RoPE's factors in a tensor, so the resulting frequencies are hashed too. */
bool fingerprint_settings(const checkpoint *files, uint64_t *out, bough_error *error) {
    const rope_config *rope = &checkpoint_config(files)->rope;
    *out = XXH3_64bits(rope->frequency, (size_t)rope->dimensions / 2 * sizeof *rope->frequency);
    if (checkpoint_gguf(files))
        return add_start(out, checkpoint_file(files, 0), checkpoint_header_bytes(files), error);
    char path[PATH_BYTES];
    file config;
    if (!path_format(path, error, "%s/config.json", checkpoint_folder(files)) ||
        !file_open(&config, path, error))
        return false;
    bool ok = add_start(out, &config, config.size, error);
    file_close(&config);
    return ok;
}

/* No program can set a file's ctime, so a file with the same ctime and inode has the same contents.
 * A ctime in whole seconds is not trusted: it is too coarse, or it is made up, as in file system
 * images that give all files one date. The device number is left out, because overlayfs, btrfs and
 * NFS get a new one at each mount. */
uint64_t checkpoint_stamp(const checkpoint *files) {
    uint64_t hash = 0;
    const file *in;
    for (size_t i = 0; (in = checkpoint_file(files, i)); i++) {
        struct stat status;
        if (fstat(in->descriptor, &status) != 0 || !status.st_ctim.tv_nsec) return 0;
        const int64_t facts[] = {(int64_t)status.st_ino, status.st_size,
                                 status.st_mtim.tv_sec,  status.st_mtim.tv_nsec,
                                 status.st_ctim.tv_sec,  status.st_ctim.tv_nsec};
        hash = add_bytes(hash, facts, sizeof facts);
    }
    return hash;
}

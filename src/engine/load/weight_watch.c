#include "engine/load/weight_watch.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "checkpoint/fingerprint.h"

#include <pthread.h>
#include <stdatomic.h>

enum { REPORTS = 1000 }; /* at most, in one load */

typedef struct {
    tensor stand_in; /* first, so that a pointer to it leads back here */
    const tensor *original;
    weight_watch *watch;
    uint64_t first_row; /* counted through all the weights */
    atomic_uint_fast64_t hash;
} watched_weight;

struct weight_watch {
    watched_weight *weights;
    size_t count;
    /* A bit for each row that has been counted. A GPU's self-check reads some a second time, and a
     * table that two devices share is read by both. */
    atomic_uint *rows_read;
    load_progress progress;
    uint64_t total_bytes;
    atomic_uint_fast64_t done_bytes;
    pthread_mutex_t reporting;
};

static bool is_first_reading(weight_watch *self, uint64_t row) {
    unsigned bit = 1U << row % 32;
    return !(atomic_fetch_or_explicit(&self->rows_read[row / 32], bit, memory_order_relaxed) & bit);
}

static void add_progress(weight_watch *self, uint64_t bytes) {
    if (!self->progress.report || !bytes) return;
    uint64_t before = atomic_fetch_add(&self->done_bytes, bytes), total = self->total_bytes;
    if (before && before * REPORTS / total == (before + bytes) * REPORTS / total) return;
    pthread_mutex_lock(&self->reporting);
    self->progress.report(self->progress.context, "quantising", self->done_bytes, total);
    pthread_mutex_unlock(&self->reporting);
}

static bool read_rows(const tensor *stand_in, int64_t first, int64_t count, void *out,
                      bough_error *error) {
    watched_weight *weight = (watched_weight *)stand_in;
    if (!tensor_read(weight->original, first, count, out, error)) return false;
    size_t size = tensor_row_bytes(stand_in);
    uint64_t hash = 0, bytes = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!is_first_reading(weight->watch, weight->first_row + (uint64_t)(first + i))) continue;
        hash += fingerprint_rows(stand_in, first + i, 1, (uint8_t *)out + (size_t)i * size);
        bytes += size;
    }
    weight->hash += hash;
    add_progress(weight->watch, bytes);
    return true;
}

static bool is_own(const plan_weight *weight) { return weight->source && !weight->borrowed; }

weight_watch *weight_watch_open(plan *steps, load_progress progress, bough_error *error) {
    weight_watch *self = NEW(weight_watch, error);
    if (!self) return NULL;
    uint64_t rows = 0;
    for (size_t i = 0; i < steps->weight_count; i++)
        if (is_own(&steps->weights[i])) rows += (uint64_t)steps->weights[i].source->rows;
    *self = (weight_watch){.weights = NEW_ARRAY(watched_weight, steps->weight_count, error),
                           .rows_read = NEW_ARRAY(atomic_uint, DIVIDE_UP(rows, 32), error),
                           .progress = progress,
                           .reporting = PTHREAD_MUTEX_INITIALIZER};
    if (!self->weights || !self->rows_read) {
        weight_watch_close(self);
        return NULL;
    }
    rows = 0;
    for (size_t i = 0; i < steps->weight_count; i++) {
        if (!is_own(&steps->weights[i])) continue;
        const tensor *original = steps->weights[i].source;
        watched_weight *added = &self->weights[self->count++];
        *added = (watched_weight){
            .stand_in = *original, .original = original, .watch = self, .first_row = rows};
        added->stand_in.stand_in = read_rows;
        steps->weights[i].source = &added->stand_in;
        rows += (uint64_t)original->rows;
        self->total_bytes += tensor_bytes(original);
    }
    return self;
}

uint64_t weight_watch_close(weight_watch *self) {
    uint64_t hash = 0;
    for (size_t i = 0; i < self->count; i++)
        hash = fingerprint_add(fingerprint_add_shape(hash, &self->weights[i].stand_in),
                               self->weights[i].hash);
    pthread_mutex_destroy(&self->reporting);
    free(self->weights);
    free(self->rows_read);
    free(self);
    return hash;
}

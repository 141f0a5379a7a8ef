#include "engine/images/prefetch.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdatomic.h>

enum { ALIGNMENT = 64 };

typedef struct {
    tensor stand_in; /* must be first, so that its address is also this struct's */
    const tensor *original;
    weight_prefetch *owner;
    size_t offset, bytes;
    atomic_int_fast64_t rows_left; /* that the back end has yet to read */
} fetched_weight;

struct weight_prefetch {
    const tower_files *files;
    fetched_weight *weights;
    size_t count, bytes;
    region memory;
    atomic_size_t weights_left;
};

/* A back end reads each row once, from any of its threads. */
static bool read_rows(const tensor *stand_in, int64_t first, int64_t count, void *out,
                      bough_error *error) {
    (void)error;
    fetched_weight *weight = (fetched_weight *)stand_in;
    weight_prefetch *self = weight->owner;
    size_t size = tensor_row_bytes(stand_in);
    INVARIANT(weight->rows_left >= count);
    memcpy(out, self->memory.data + weight->offset + (size_t)first * size, (size_t)count * size);
    if (atomic_fetch_sub(&weight->rows_left, count) > count) return true;
    region_discard(&self->memory, weight->offset, weight->bytes);
    if (atomic_fetch_sub(&self->weights_left, 1) == 1) region_close(&self->memory);
    return true;
}

weight_prefetch *prefetch_open(const tower_files *files, plan *steps, bough_error *error) {
    weight_prefetch *self = NEW(weight_prefetch, error);
    if (self) self->weights = NEW_ARRAY(fetched_weight, steps->weight_count, error);
    if (!self || !self->weights) {
        free(self);
        return NULL;
    }
    self->files = files;
    for (size_t i = 0; i < steps->weight_count; i++) {
        if (!weight_is_loaded(&steps->weights[i])) continue;
        const tensor *original = steps->weights[i].source;
        fetched_weight *added = &self->weights[self->count++];
        *added = (fetched_weight){.stand_in = *original,
                                  .original = original,
                                  .owner = self,
                                  .offset = self->bytes,
                                  .bytes = tensor_bytes(original)};
        added->stand_in.stand_in = read_rows;
        steps->weights[i].source = &added->stand_in;
        self->bytes += ROUND_UP(added->bytes, ALIGNMENT);
    }
    return self;
}

void prefetch_close(weight_prefetch *self) {
    if (!self) return;
    region_close(&self->memory);
    free(self->weights);
    free(self);
}

bool prefetch_fill(weight_prefetch *self, bough_error *error) {
    region_close(&self->memory);
    bool ok = region_open(&self->memory, self->bytes, true, error);
    for (size_t i = 0; ok && i < self->count; i++) {
        fetched_weight *weight = &self->weights[i];
        ok = tower_read(self->files, weight->original, self->memory.data + weight->offset, error);
        weight->rows_left = weight->original->rows;
    }
    self->weights_left = self->count;
    if (!ok) region_close(&self->memory);
    return ok;
}

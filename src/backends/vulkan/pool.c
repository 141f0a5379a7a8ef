#include "backends/vulkan/pool.h"

#include "base/memory.h"
#include "base/units.h"

enum { BLOCK_BYTES = 32 << 20, MOST_BLOCKS = 512 };

struct pool_block {
    gpu_arena arena;
    gpu_span span;
    int used;
};

void device_pool_open(device_pool *self, gpu *device, uint64_t item_bytes) {
    *self = (device_pool){device, item_bytes, .in_block = 1};
    pthread_mutex_init(&self->lock, NULL);
}

static void clear(device_pool *self) {
    for (int i = 0; i < DIVIDE_UP(self->count, self->in_block); i++)
        gpu_arena_free(&self->blocks[i].arena);
    free(self->blocks);
    free(self->used);
    self->blocks = NULL;
    self->used = NULL;
    self->count = 0;
}

void device_pool_close(device_pool *self) {
    if (!self->device) return;
    clear(self);
    pthread_mutex_destroy(&self->lock);
}

bool device_pool_reserve(device_pool *self, int count, bough_error *error) {
    clear(self);
    if (!self->item_bytes) return true;
    const gpu_info *about = &gpu_describe(self->device)->about;
    uint64_t total = self->item_bytes * (uint64_t)count;
    if (total > about->memory)
        return FAIL(error, BOUGH_NO_MEMORY, "%s is needed, but the device has only %s",
                    size_in_words(total).text, size_in_words(about->memory).text);
    uint64_t block = MIN(MAX(total / MOST_BLOCKS, BLOCK_BYTES), about->largest_allocation / 2);
    self->in_block = (int)MAX(block / self->item_bytes, 1);
    self->blocks = NEW_ARRAY(pool_block, (size_t)DIVIDE_UP(count, self->in_block), error);
    self->used = NEW_ARRAY(bool, (size_t)count, error);
    if (!self->blocks || !self->used) return false;
    self->count = count;
    return true;
}

static uint64_t offset_of(const device_pool *self, int item) {
    return (uint64_t)(item % self->in_block) * self->item_bytes;
}

/* The caller holds the lock. Returns NULL on failure. */
static const gpu_span *use(device_pool *self, int item, bough_error *error) {
    INVARIANT(item >= 0 && item < self->count);
    pool_block *block = &self->blocks[item / self->in_block];
    if (!block->used) {
        int items = MIN(self->in_block, self->count - (item - item % self->in_block));
        block->arena = (gpu_arena){self->device, GPU_LOCAL};
        if (!gpu_take(&block->arena, (uint64_t)items * self->item_bytes, &block->span, error) ||
            !gpu_zero(self->device, &block->span, error)) {
            gpu_arena_free(&block->arena);
            return NULL;
        }
    }
    block->used += !self->used[item];
    self->used[item] = true;
    return &block->span;
}

bool device_pool_find(device_pool *self, const int32_t *items, int count, gpu_address *out,
                      bough_error *error) {
    bool ok = true;
    pthread_mutex_lock(&self->lock);
    for (int i = 0; ok && i < count; i++) {
        const gpu_span *span = use(self, items[i], error);
        if (span) out[i] = span->address + offset_of(self, items[i]);
        ok = span != NULL;
    }
    pthread_mutex_unlock(&self->lock);
    return ok;
}

bool device_pool_transfer(device_pool *self, int item, transfer *move, bough_error *error) {
    size_t skipped = MIN(move->skip, self->item_bytes);
    size_t bytes = MIN(move->left, self->item_bytes - skipped);
    uint8_t *host = move->host;
    move->skip -= skipped;
    if (!bytes) return true;
    move->host += bytes;
    move->left -= bytes;
    if (!gpu_works(self->device, error)) return false;

    pthread_mutex_lock(&self->lock);
    INVARIANT(item >= 0 && item < self->count);
    bool blank = !move->to_device && !self->used[item];
    const gpu_span *span = blank ? NULL : use(self, item, error);
    pthread_mutex_unlock(&self->lock);
    if (blank) memset(host, 0, bytes);
    if (!span) return blank;
    uint64_t offset = offset_of(self, item) + skipped;
    return move->to_device ? gpu_write(self->device, span, offset, host, bytes, error)
                           : gpu_read(self->device, span, offset, host, bytes, error);
}

void device_pool_discard(device_pool *self, int item) {
    pthread_mutex_lock(&self->lock);
    if (item < self->count && self->used[item]) {
        pool_block *block = &self->blocks[item / self->in_block];
        self->used[item] = false;
        if (!--block->used) gpu_arena_free(&block->arena);
    }
    pthread_mutex_unlock(&self->lock);
}

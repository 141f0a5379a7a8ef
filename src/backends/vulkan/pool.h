/* A pool of KV pages or sequence states on the device. Memory is allocated a block at a time, on
 * first use, and starts as zeros. Any thread may find, transfer and discard items. */
#pragma once

#include "backends/vulkan/gpu.h"
#include "plan/transfer.h"

#include <pthread.h>

typedef struct pool_block pool_block;

typedef struct {
    gpu *device;
    uint64_t item_bytes; /* a multiple of 16, or 0 */
    int count, in_block;
    pool_block *blocks;
    bool *used; /* for each item */
    pthread_mutex_t lock;
} device_pool;

void device_pool_open(device_pool *self, gpu *device, uint64_t item_bytes);
void device_pool_close(device_pool *self);
/* Drops everything that the pool held, and sizes it for `count` items. */
bool device_pool_reserve(device_pool *self, int count, bough_error *error);

/* Gives each item's address, allocating its memory if necessary. */
bool device_pool_find(device_pool *self, const int32_t *items, int count, gpu_address *out,
                      bough_error *error);
bool device_pool_transfer(device_pool *self, int item, transfer *move, bough_error *error);
/* A block goes back to the device once all of its items have been discarded. */
void device_pool_discard(device_pool *self, int item);

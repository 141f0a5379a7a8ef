/* Pages or states on the device. They take its memory a block at a time, when first used, and start
 * as zeros. Any thread may find, carry and discard. */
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
/* Drops all that it held. */
bool device_pool_reserve(device_pool *self, int count, bough_error *error);

/* Gives each item's address, and memory if it has none. */
bool device_pool_find(device_pool *self, const int32_t *items, int count, gpu_address *out,
                      bough_error *error);
bool device_pool_transfer(device_pool *self, int item, transfer *move, bough_error *error);
/* A block goes back to the device once all of its items have been discarded. */
void device_pool_discard(device_pool *self, int item);

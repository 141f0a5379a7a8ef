/* The internals of a `gpu`, shared by the files that implement gpu.h. */
#pragma once

#include "backends/vulkan/physical.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct pipeline_store pipeline_store;

struct gpu_block {
    VkBuffer buffer;
    VkDeviceMemory memory;
    gpu_address address;
    uint8_t *mapped;
    bool cached; /* the host reads it at full speed */
    uint64_t bytes, used;
    gpu_block *next;
};

/* A staging buffer, through which the host reads and writes memory that it cannot map. */
typedef struct {
    pthread_mutex_t lock;
    gpu_arena arena;
    gpu_span span;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;
} staging_area;

struct gpu {
    vulkan_api vk;
    physical_device physical;
    VkDevice handle;
    VkQueue queue;
    pthread_mutex_t queue_lock; /* also for writing `failure` */
    pthread_mutex_t run_lock;   /* for `fences` */
    VkFence fences[2];
    pipeline_store *pipelines;
    staging_area staging;
    atomic_uint allocations;
    atomic_bool failed;
    bough_error failure;
    /* A wait has failed, so work may still be running. Nothing may be destroyed, and trying to
     * could hang. */
    atomic_bool stuck;
};

bool device_make_fence(gpu *self, VkFence *out, bough_error *error);
bool device_make_pool(gpu *self, VkCommandPool *out, bough_error *error);
bool device_make_commands(gpu *self, VkCommandPool pool, VkCommandBuffer *out, bough_error *error);
bool device_begin(gpu *self, VkCommandBuffer commands, bough_error *error);
/* Orders everything before it with everything after it, including reads by the host. */
void device_full_barrier(const gpu *self, VkCommandBuffer commands);

/* If either fails, the device has failed permanently. device_wait also resets the fence. */
bool device_submit(gpu *self, const VkCommandBuffer *commands, int count, VkFence fence,
                   bough_error *error);
bool device_wait(gpu *self, VkFence fence, bough_error *error);

bool staging_open(gpu *self, bough_error *error);
void staging_close(gpu *self);

/* Where a byte of a span lies in its block's buffer. */
static inline VkDeviceSize span_offset(const gpu_span *span, uint64_t offset) {
    return span->address - span->block->address + offset;
}

/* One logical device: its memory, and running shaders on it.
 *
 * Shaders reach memory by address, through push constants. There are no descriptors, so no binding
 * has a size to outgrow, and a page table can point into any number of allocations. */
#pragma once

#include "backends/vulkan/vulkan.h"
#include "base/error.h"

typedef struct gpu gpu;

/* `cache_folder` may be NULL. */
gpu *gpu_open(int index, const char *cache_folder, bough_error *error);
void gpu_close(gpu *self);

typedef struct {
    gpu_info about;
    uint32_t invocations; /* most in a workgroup: at least 128 */
    uint32_t groups[3];   /* most workgroups in a dispatch: each at least 65535 */
} gpu_traits;

const gpu_traits *gpu_describe(const gpu *self);

/* Once a device has failed it stays failed, and keeps the first error. Any thread may call
 * these. */
bool gpu_works(const gpu *self, bough_error *error);
bool gpu_give_up(gpu *self, const bough_error *why); /* returns false */

/* ---- Memory ---- */

typedef uint64_t gpu_address;
typedef struct gpu_block gpu_block;

enum { GPU_ALIGNMENT = 256, GPU_STAGING_BYTES = 16 << 20 };

/* A part of one allocation. */
typedef struct {
    const gpu_block *block;
    gpu_address address; /* a multiple of GPU_ALIGNMENT; 0 if the span was never allocated */
    uint64_t bytes;
    uint8_t *mapped; /* NULL unless the host can write it directly */
} gpu_span;

typedef enum {
    GPU_LOCAL,     /* where shaders read fastest */
    GPU_TO_DEVICE, /* mapped, for the host to write */
    GPU_TO_HOST,   /* mapped, for the host to read */
} gpu_memory;

/* Spans that are freed together. Small ones share allocations. Start from {device, kind}. */
typedef struct {
    gpu *device;
    gpu_memory kind;
    gpu_block *blocks;
    uint64_t bytes; /* of all its allocations */
} gpu_arena;

/* Allocates a span, whose contents are undefined. It cannot be larger than the device's
 * largest_allocation. */
bool gpu_take(gpu_arena *arena, uint64_t bytes, gpu_span *out, bough_error *error);
void gpu_arena_free(gpu_arena *arena);

/* Synchronous copies. Any thread may call these, for bytes that no running pass uses. */
bool gpu_write(gpu *self, const gpu_span *to, uint64_t offset, const void *from, size_t bytes,
               bough_error *error);
bool gpu_read(gpu *self, const gpu_span *from, uint64_t offset, void *to, size_t bytes,
              bough_error *error);
bool gpu_zero(gpu *self, const gpu_span *span, bough_error *error);

/* ---- Commands: recorded once, run many times, by one thread ---- */

enum { GPU_CONSTANTS = 16, GPU_PUSH_BYTES = 128 };

/* The most multiply-adds in one submission. They take under a second on a device that does 10^11 a
 * second. */
#define GPU_SUBMISSION_COST ((uint64_t)1 << 36)

/* Identifies a compute pipeline, which is compiled when it is first recorded, and then cached. */
typedef struct {
    const char *shader; /* its name in cmake/shaders.cmake; must outlive the device */
    /* Specialisation constants, by constant_id. Number 0 is the workgroup's size, which is a
     * multiple of the subgroup's. */
    uint32_t constants[GPU_CONSTANTS];
} gpu_kernel;

typedef struct {
    gpu_kernel kernel;
    const void *push;
    size_t push_bytes;
    uint32_t groups[3]; /* 0 counts as 1 */
    uint64_t cost;      /* multiply-adds, roughly: a long list is cut into short submissions */
} gpu_launch;

typedef struct gpu_commands gpu_commands;

/* A failure while recording is kept, and reported by gpu_commands_finish. */
gpu_commands *gpu_commands_open(gpu *self, bough_error *error);
bool gpu_commands_finish(gpu_commands *list, bough_error *error);
void gpu_commands_close(gpu_commands *list);

/* Commands may overlap unless there is a barrier between them. A whole list, and each copy, has a
 * barrier on both sides. */
void gpu_dispatch(gpu_commands *list, const gpu_launch *launch);
/* Takes the three counts of workgroups from the device's memory, when it runs. */
void gpu_dispatch_indirect(gpu_commands *list, const gpu_launch *launch, const gpu_span *counts,
                           uint64_t offset);
void gpu_copy(gpu_commands *list, const gpu_span *to, uint64_t to_offset, const gpu_span *from,
              uint64_t from_offset, uint64_t bytes);
void gpu_barrier(gpu_commands *list);
int gpu_dispatch_count(const gpu_commands *list);

/* Runs finished lists in order and waits for the last. */
bool gpu_run(gpu *self, gpu_commands *const *lists, int count, bough_error *error);

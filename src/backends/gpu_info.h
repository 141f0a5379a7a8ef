/* What the rest of the program may know of a GPU, whichever back end runs it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_GPUS = 16 };

typedef enum {
    GPU_DISCRETE,
    GPU_INTEGRATED,
    GPU_VIRTUAL,
    GPU_SOFTWARE, /* it runs on the CPU */
} gpu_kind;

typedef struct {
    char name[256], driver[256];
    char unusable[256]; /* what the device lacks; empty if it can run a plan */
    gpu_kind kind;
    bool unified; /* it shares the host's memory */
    /* If the driver reports no memory budget, all of the memory counts as free. */
    uint64_t memory, free_memory;
    uint64_t largest_allocation;
    /* The limits on live allocations, and on one workgroup's shared memory. */
    uint32_t allocations, shared_bytes;
    int subgroup_size;
    bool integer_dot;  /* it has fast 8-bit dot products */
    uint64_t identity; /* a hash of the device, driver and shaders, which decide a result's bits */
} gpu_info;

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
    bool unified;                 /* its memory is the host's, so what it takes the host loses */
    uint64_t memory, free_memory; /* a driver that keeps no budget calls all of it free */
    uint64_t largest_allocation;
    uint32_t allocations, shared_bytes; /* most at once; most for one workgroup */
    int subgroup_size;
    bool integer_dot;  /* it has fast 8-bit dot products */
    uint64_t identity; /* a hash of what decides its results' bits: device, driver and shaders */
} gpu_info;

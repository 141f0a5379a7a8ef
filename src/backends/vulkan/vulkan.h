/* The Vulkan back end. The loader is opened at run time, so the program runs without one. */
#pragma once

#include "plan/backend.h"

enum { VULKAN_MAX_DEVICES = 16 };

typedef enum {
    VULKAN_DISCRETE,
    VULKAN_INTEGRATED,
    VULKAN_VIRTUAL,
    VULKAN_SOFTWARE, /* it runs on the CPU */
} vulkan_kind;

typedef struct {
    char name[256], driver[256];
    char unusable[256]; /* what the device lacks; empty if it can run a plan */
    vulkan_kind kind;
    bool unified;                 /* its memory is the host's, so what it takes the host loses */
    uint64_t memory, free_memory; /* a driver that keeps no budget calls all of it free */
    uint64_t largest_allocation;
    uint32_t allocations, shared_bytes; /* most at once; most for one workgroup */
    int subgroup_size;
    bool integer_dot;  /* it has fast 8-bit dot products */
    uint64_t identity; /* a hash of what decides its results' bits: device, driver and shaders */
} vulkan_device;

/* In the loader's order, which is the N of "vulkan:N". Without a loader, a driver or a device it
 * returns 0 and says why. */
int vulkan_list(vulkan_device out[VULKAN_MAX_DEVICES], bough_error *error);

typedef struct {
    int device;
    int threads;              /* that read the weights; 0: one for each core */
    const char *cache_folder; /* keeps compiled pipelines, in vulkan/; NULL: nothing is written */
} vulkan_options;

/* As cpu_open. Each call makes a logical device of its own. Pages and states take the device's
 * memory in blocks, as they are first used. Running out of it then counts as losing the device,
 * with BOUGH_NO_MEMORY. A plan may have no logits. */
backend *vulkan_open(const plan *model, const vulkan_options *options, bough_error *error);

/* What a back end for the plan takes, in bytes. */
typedef struct {
    uint64_t weights, scratch; /* on the device, from the start */
    uint64_t page, state;      /* on the device, for each one in use */
    uint64_t host;             /* for transfers; more if over 64 rows of a pass want logits */
} vulkan_needs;

vulkan_needs vulkan_needs_of(const plan *model);

/* Bytes a second at which a shader reads the device's memory; 0 on failure. Takes a second. */
double vulkan_bandwidth(int index, bough_error *error);

/* The CPU or a GPU, and the one place where either becomes a back end. */
#pragma once

#include "backends/gpu_info.h"
#include "plan/backend.h"

enum { MAX_DEVICES = MAX_GPUS + 1, DEVICE_ID_BYTES = 24 };

typedef struct {
    char id[DEVICE_ID_BYTES]; /* "cpu:avx2" or "vulkan:0" */
    const char *kernels;      /* the CPU's kernel set; NULL for a GPU */
    int index;                /* this and `gpu` are set only for a GPU */
    gpu_info gpu;
} device_info;

typedef struct {
    device_info items[MAX_DEVICES];
    int count;
} device_list;

static inline bool device_is_gpu(const device_info *device) { return !device->kernels; }

/* `kernels` names a set, or is NULL for the fastest. */
bool device_cpu(const char *kernels, device_info *out, bough_error *error);
/* Lists every Vulkan device, usable or not. If there is none, *why_none says why. */
void device_list_gpus(device_list *out, bough_error *why_none);

/* Stands for the CPU in calls to device_needs, whose answer is the same for every kernel set. */
extern const device_info ANY_CPU;

/* What device_open, or a back end's open_beside, would take for this plan. It looks at the shapes
 * of the plan's tensors, so their checkpoint must still be open. */
memory_needs device_needs(const device_info *device, const plan *steps);

typedef struct {
    int threads;              /* 0: one for each usable core */
    const char *cache_folder; /* for compiled shaders; may be NULL */
} device_settings;

/* The plan must outlive the back end. */
backend *device_open(const device_info *device, const plan *steps, const device_settings *settings,
                     bough_error *error);

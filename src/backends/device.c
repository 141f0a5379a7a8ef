#include "backends/device.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/dispatch.h"
#include "backends/vulkan/vulkan.h"
#include "base/machine.h"

#include <stdio.h>

bool device_cpu(const char *kernels, device_info *out, bough_error *error) {
    const kernel_set *chosen = kernels_choose(kernels, error);
    if (!chosen) return false;
    *out = (device_info){.kernels = chosen->name};
    snprintf(out->id, sizeof out->id, "cpu:%s", chosen->name);
    return true;
}

void device_list_gpus(device_list *out, bough_error *why_none) {
    gpu_info found[MAX_GPUS];
    out->count = vulkan_list(found, why_none);
    for (int i = 0; i < out->count; i++) {
        device_info *device = &out->items[i];
        *device = (device_info){.index = i, .gpu = found[i]};
        snprintf(device->id, sizeof device->id, "vulkan:%d", i);
        /* Firmware can set most of the memory aside for an integrated GPU, as on Strix Halo. */
        if (found[i].memory > machine_memory()) device->gpu.unified = false;
    }
}

const device_info ANY_CPU = {.id = "cpu", .kernels = "any"};

memory_needs device_needs(const device_info *device, const plan *steps) {
    return device_is_gpu(device) ? vulkan_needs(steps) : cpu_needs(steps);
}

backend *device_open(const device_info *device, const plan *steps, const device_settings *settings,
                     bough_error *error) {
    if (!device_is_gpu(device)) return cpu_open(steps, device->kernels, settings->threads, error);
    const vulkan_options options = {device->index, settings->threads, settings->cache_folder};
    return vulkan_open(steps, &options, error);
}

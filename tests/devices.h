/* Drivers run on the device that the variable DEVICE names, as --device would, or else on the CPU.
 */
#pragma once

#include "engine/load/placement.h"

#include <stdlib.h>

static inline const char *named_device(void) {
    const char *name = getenv("DEVICE");
    return name ? name : "cpu";
}

static inline backend *open_named(const char *name, const plan *steps, int threads,
                                  bough_error *error) {
    static placement placed;
    const placement_job job = {steps, PAGE_TOKENS, .free_memory = UINT64_MAX};
    if (!device_choose(&(device_wish){name}, &placed.choice, error)) return NULL;
    return placement_open(&placed, &job, &(device_settings){threads, getenv("SHADERS")}, error);
}

/* A back end made of several, each of which runs some of a plan's layers. The residual stream goes
 * from one to the next through the host. A page or a state is all the parts' together. */
#pragma once

#include "backends/device.h"
#include "backends/split/cut.h"

typedef struct {
    const device_info *device;
    section_range sections;
} split_share;

/* The shares cover the plan from its head down, and none is empty. What is opened beside the result
 * runs on the first share's device. A single share gives that device's own back end. */
backend *split_open(const plan *whole, const split_share *shares, int count,
                    const device_settings *settings, bough_error *error);

static inline int split_layers(section_range sections) {
    return MAX(sections.end - MAX(sections.first, 1), 0);
}

/* A back end made of several others, each of which runs some of a plan's layers. The residual
 * stream passes between them through the host's memory. Each page and each state is spread over all
 * the parts. */
#pragma once

#include "backends/device.h"
#include "backends/split/cut.h"

typedef struct {
    const device_info *device;
    section_range sections;
} split_share;

/* The shares must cover the plan from its head down, and none may be empty. Drafters and encoders
 * that are opened beside the result run on the first share's device. With a single share, this
 * returns that device's own back end. */
backend *split_open(const plan *whole, const split_share *shares, int count,
                    const device_settings *settings, bough_error *error);

static inline int split_layers(section_range sections) {
    return MAX(sections.end - MAX(sections.first, 1), 0);
}

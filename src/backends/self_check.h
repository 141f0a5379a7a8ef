/* Checks that a GPU computes what the CPU does, on one or two layers of the model itself. */
#pragma once

#include "backends/device.h"

/* Fails if the results differ by more than rounding explains. *exact tells whether a row had the
 * same bits in a large pass and in a small one. */
bool self_check(const device_info *gpu, const plan *whole, const device_settings *settings,
                bool *exact, bough_error *error);

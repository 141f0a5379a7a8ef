/* Choosing a kernel set at run time. */
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "base/error.h"

/* The sets that this machine can run, fastest first; NULL past the last, which is the
 * scalar one. */
const kernel_set *kernels_usable(int index);
/* The set with that name, or the fastest if `name` is NULL. */
const kernel_set *kernels_choose(const char *name, bough_error *error);

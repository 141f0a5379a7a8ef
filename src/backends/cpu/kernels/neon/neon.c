/* Arm NEON with the dot-product extension. */
#include "backends/cpu/kernels/neon/primitives.h"

#include "backends/cpu/kernels/shared/all.h"

const kernel_set KERNELS_NEON = {"neon", PASSES, KERNELS_IN_SCOPE, read_streams, multiply_only};

/* Arm NEON with the dot-product extension. */
#include "cpu/kernels/neon/primitives.h"

#include "cpu/kernels/shared/all.h"

const kernel_set KERNELS_NEON = {"neon", PASSES, KERNELS_IN_SCOPE, read_streams, multiply_only};

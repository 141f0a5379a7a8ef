/* Arm NEON with the dot-product extension. */
#include "cpu/kernels/neon/primitives.h"

#include "cpu/kernels/shared/block_products.h"
#include "cpu/kernels/shared/encoder_kernels.h"
#include "cpu/kernels/shared/float_products.h"
#include "cpu/kernels/shared/limit_kernels.h"
#include "cpu/kernels/shared/page_kernels.h"
#include "cpu/kernels/shared/row_kernels.h"

const kernel_set KERNELS_NEON = {"neon", PASSES, KERNELS_IN_SCOPE, read_streams, multiply_only};

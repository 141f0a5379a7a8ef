/* Every kernel, for a vector set to include after its primitives. */
#pragma once

#include "cpu/kernels/shared/block_products.h"
#include "cpu/kernels/shared/encoder_kernels.h"
#include "cpu/kernels/shared/float_products.h"
#include "cpu/kernels/shared/limit_kernels.h"
#include "cpu/kernels/shared/page_kernels.h"
#include "cpu/kernels/shared/row_kernels.h"

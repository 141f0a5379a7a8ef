/* Every kernel, for a vector set to include after its primitives. */
#pragma once

#include "backends/cpu/kernels/shared/block_products.h"
#include "backends/cpu/kernels/shared/encoder_kernels.h"
#include "backends/cpu/kernels/shared/finish_kernels.h"
#include "backends/cpu/kernels/shared/float_products.h"
#include "backends/cpu/kernels/shared/limit_kernels.h"
#include "backends/cpu/kernels/shared/page_kernels.h"
#include "backends/cpu/kernels/shared/row_kernels.h"

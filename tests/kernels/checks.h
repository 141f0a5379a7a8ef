/* What the files of the kernel test share. */
#pragma once

#include "backends/cpu/kernels/kernels.h"

void expect(bool holds, const kernel_set *set, const char *what, const char *type, int size);
bool same_bits(const void *a, const void *b, size_t bytes);

/* `sets` are those to hold to the scalar one. */
void check_attention(const kernel_set *const *sets, int count);
void check_encoder_kernels(const kernel_set *const *sets, int count);

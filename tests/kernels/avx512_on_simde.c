/* The AVX-512 kernels' source on SIMDe's portable intrinsics, since qemu has no AVX-512. */
#define BOUGH_EMULATE_AVX512
#undef BOUGH_ROLLED_KERNELS
#define BOUGH_ROLLED_KERNELS
#define KERNELS_AVX512 KERNELS_EMULATED_AVX512
#include "backends/cpu/kernels/avx512/avx512.c" // NOLINT(bugprone-suspicious-include)

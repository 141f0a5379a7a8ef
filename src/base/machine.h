/* The processor time, memory and instruction sets that this process may use. */
#pragma once

#include "base/buffer.h"

/* Appends the processor's name, if the system gives one. */
void machine_add_name(buffer *out);
/* Bytes installed. */
uint64_t machine_memory(void);
/* The cgroup's CPU quota in whole cores, at least 1. INT_MAX if there is none. */
int machine_cpu_quota(void);
/* Bytes that can still be allocated without swapping or passing the cgroup's limit. */
uint64_t machine_free_memory(void);
/* Bytes that can still be mapped under ulimit -v and ulimit -d, whether or not they are ever
 * touched. UINT64_MAX if neither is set. */
uint64_t machine_address_space_left(void);
/* False only if the system has no device file or module that a GPU driver would need. */
bool machine_may_have_gpu(void);

/* The same, but on Linux they read /dev, /proc and /sys from under `root`, for tests. */
int machine_cpu_quota_under(const char *root);
uint64_t machine_free_memory_under(const char *root);
bool machine_may_have_gpu_under(const char *root);

/* Instruction sets that both the processor and the system support. */
bool machine_has_avx2(void); /* with FMA and F16C */
bool machine_has_avxvnni(void);
bool machine_has_avx512(void);  /* F, BW, DQ, VL and VNNI */
bool machine_has_dotprod(void); /* Arm NEON with the dot-product extension */
bool machine_has_i8mm(void);    /* also Arm's int8 matmul extension, where that is faster */

/* This machine's cores and NUMA nodes, within the calling thread's affinity mask. hwloc reads them
 * at the first need. Placing is only ever faster or slower, so what fails here is left undone. */
#pragma once

#include "base/buffer.h"

#include <pthread.h>

/* Starts hwloc, which loads its plugins then, but does not yet read the machine. This is optional,
 * and only for a program that has no other threads yet. */
void topology_prepare(void);

/* The default thread count: one for each physical core but the slowest efficiency cores, capped by
 * the cgroup's CPU quota. At least 1. */
int topology_threads(void);

/* Binds a pool's workers, if that is safe; see core_map.h. Worker 0 is the program's own thread and
 * is left alone. */
void topology_bind_workers(const pthread_t *workers, int threads);

/* Spreads untouched memory that all these threads will read over their NUMA nodes, unless the user
 * has set a memory policy, as with numactl. */
void topology_interleave(void *memory, size_t bytes, int threads);

/* Appends a phrase on the cores that were found, and one on how they are used by default. */
void topology_describe(buffer *cores, buffer *threads);

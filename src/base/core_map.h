/* Decides, from an hwloc topology, how many threads to run and where they and the weights go. It
 * changes nothing itself, so tests can give it any machine. */
#pragma once

#include <hwloc.h>
#include <stdbool.h>

enum { MAX_CORES = 1024 };

/* Relative to the best core that the process may use. */
typedef enum { CORE_FAST, CORE_SLOWER, CORE_SLOWEST, CORE_SPEEDS } core_speed;

typedef struct {
    hwloc_obj_t core, node;
    core_speed speed;
    int turn; /* among the cores of its speed and node */
} core_place;

typedef struct {
    hwloc_const_cpuset_t allowed;
    int count, by_speed[CORE_SPEEDS], nodes;
    int useful; /* the first so many cores are worth a thread each */
    /* Worker n's core: the faster ones first, and the nodes in turn. So a loop on the first few
     * workers has the best cores and all the nodes' bandwidth. */
    core_place cores[MAX_CORES];
} core_map;

/* Maps the cores that have a hardware thread in `allowed`. The map points into both arguments. */
void core_map_make(core_map *out, hwloc_topology_t machine, hwloc_const_cpuset_t allowed);

/* Whether a pool of this size binds its workers. It does so only if it fills the useful cores and
 * they differ in speed or node. A smaller pool shares the machine, perhaps with another like it,
 * and only the system knows which cores are idle. */
bool core_map_binds(const core_map *map, int threads);
/* What a worker of such a pool is bound to: all the cores of one speed and node, never one core, so
 * the system can still move it away from a busy one. */
bool core_map_worker_cpus(const core_map *map, int worker, hwloc_cpuset_t out);

/* Whether the threads are too many for one node, so that the weights are best spread over all. */
bool core_map_interleaves(const core_map *map, int threads);
bool core_map_nodes(const core_map *map, hwloc_nodeset_t out);

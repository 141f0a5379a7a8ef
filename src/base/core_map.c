#include "base/core_map.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Shares of the best core's speed. Equal cores differ by a tenth in their boost clocks, which hwloc
 * reports as kinds. Intel's E-cores and AMD's compact ones have about 0.7; Intel's low-power cores
 * and Arm's little ones have half or less, and every loop would wait for their last tasks. */
static const double FAST_SHARE = 0.8, SLOWER_SHARE = 0.55;

/* What the system says of a core's kind. A figure that it does not give is 0. */
typedef struct {
    double capacity, megahertz;
    int rank; /* from 0 for the slowest kind; -1 if unknown */
} kind_facts;

static kind_facts facts_of(hwloc_topology_t machine, hwloc_obj_t core) {
    kind_facts facts = {.rank = -1};
    int kind = hwloc_cpukinds_get_by_cpuset(machine, core->cpuset, 0);
    if (kind < 0) return facts;
#if HWLOC_API_VERSION >= 0x30000
    struct hwloc_infos_s *list;
    if (hwloc_cpukinds_get_info(machine, (unsigned)kind, NULL, &facts.rank, &list, 0)) return facts;
    unsigned count = list->count;
    const struct hwloc_info_s *infos = list->array;
#else
    unsigned count;
    struct hwloc_info_s *infos;
    if (hwloc_cpukinds_get_info(machine, (unsigned)kind, NULL, &facts.rank, &count, &infos, 0))
        return facts;
#endif
    for (unsigned i = 0; i < count; i++) {
        double value = strtod(infos[i].value, NULL);
        if (strcmp(infos[i].name, "LinuxCapacity") == 0) facts.capacity = value;
        if (strcmp(infos[i].name, "FrequencyMaxMHz") == 0) facts.megahertz = value;
    }
    return facts;
}

static double share(double value, double best) { return value > 0 ? value / best : 1; }

/* macOS gives only ranks. */
static core_speed speed_of(kind_facts core, kind_facts best) {
    if (core.capacity <= 0 && core.megahertz <= 0) {
        if (core.rank < 0 || core.rank == best.rank) return CORE_FAST;
        return core.rank > 0 ? CORE_SLOWER : CORE_SLOWEST;
    }
    double speed = fmin(share(core.capacity, best.capacity), share(core.megahertz, best.megahertz));
    return speed >= FAST_SHARE ? CORE_FAST : speed >= SLOWER_SHARE ? CORE_SLOWER : CORE_SLOWEST;
}

/* The first of the nearest nodes. Later ones are memory without cores, such as CXL's or a GPU's. */
static hwloc_obj_t node_of(hwloc_obj_t core) {
    hwloc_obj_t at = core;
    while (at->parent && !at->memory_arity) at = at->parent;
    while (at->memory_arity) at = at->memory_first_child;
    return at;
}

static bool alike(const core_place *a, const core_place *b) {
    return a->speed == b->speed && a->node == b->node;
}

static int compare_places(const void *left, const void *right) {
    const core_place *a = left, *b = right;
    if (a->speed != b->speed) return (int)a->speed - (int)b->speed;
    if (a->turn != b->turn) return a->turn - b->turn;
    return (int)a->core->logical_index - (int)b->core->logical_index;
}

static int cores_on_node(const core_map *map, int first_cores, hwloc_obj_t node) {
    int count = 0;
    for (int i = 0; i < first_cores; i++) count += map->cores[i].node == node;
    return count;
}

void core_map_make(core_map *out, hwloc_topology_t machine, hwloc_const_cpuset_t allowed) {
    *out = (core_map){.allowed = allowed};
    kind_facts best = {.rank = -1};
    /* Where the system names no cores, each hardware thread counts as one. */
    int depth = hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = hwloc_get_obj_by_depth(machine, depth, 0);
         core && out->count < MAX_CORES; core = core->next_cousin) {
        if (!hwloc_bitmap_intersects(core->cpuset, allowed)) continue;
        out->cores[out->count++] = (core_place){.core = core, .node = node_of(core)};
        kind_facts facts = facts_of(machine, core);
        best = (kind_facts){fmax(best.capacity, facts.capacity),
                            fmax(best.megahertz, facts.megahertz), MAX(best.rank, facts.rank)};
    }
    for (int i = 0; i < out->count; i++) {
        core_place *place = &out->cores[i];
        place->speed = speed_of(facts_of(machine, place->core), best);
        out->by_speed[place->speed]++;
        out->nodes += cores_on_node(out, i, place->node) == 0;
        for (int earlier = 0; earlier < i; earlier++)
            place->turn += alike(place, &out->cores[earlier]);
    }
    qsort(out->cores, (size_t)out->count, sizeof *out->cores, compare_places);
    /* The slowest cores are too much to leave out if they are two in three. */
    int slowest = out->by_speed[CORE_SLOWEST];
    out->useful = 3 * slowest >= 2 * out->count ? out->count : out->count - slowest;
}

bool core_map_binds(const core_map *map, int threads) {
    return threads >= map->useful && threads <= map->count &&
           (map->nodes > 1 || map->by_speed[CORE_FAST] < map->count);
}

bool core_map_worker_cpus(const core_map *map, int worker, hwloc_cpuset_t out) {
    hwloc_bitmap_zero(out);
    for (const core_place *each = map->cores; each < map->cores + map->count; each++)
        if (alike(each, &map->cores[worker]) && hwloc_bitmap_or(out, out, each->core->cpuset) != 0)
            return false;
    return hwloc_bitmap_and(out, out, map->allowed) == 0;
}

bool core_map_interleaves(const core_map *map, int threads) {
    for (int i = 0; i < map->count; i++)
        if (cores_on_node(map, map->count, map->cores[i].node) >= threads) return false;
    return map->nodes > 1;
}

bool core_map_nodes(const core_map *map, hwloc_nodeset_t out) {
    hwloc_bitmap_zero(out);
    for (int i = 0; i < map->count; i++)
        if (hwloc_bitmap_or(out, out, map->cores[i].node->nodeset) != 0) return false;
    return true;
}

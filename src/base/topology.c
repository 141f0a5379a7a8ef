#include "base/topology.h"

#include "base/core_map.h"
#include "base/machine.h"
#include "base/numbers.h"

#include <stdlib.h>
#include <unistd.h>

static hwloc_topology_t machine; /* kept until exit; NULL if hwloc failed */

void topology_prepare(void) {
    if (!machine && hwloc_topology_init(&machine) != 0) machine = NULL;
}

/* hwloc leaves out I/O devices by default. Caches would cost several files for each hardware
 * thread, and its x86 probe would move this thread to each one in turn. */
static void load_machine(void) {
    topology_prepare();
    if (!machine) return;
    hwloc_topology_set_cache_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(machine) == 0) return;
    hwloc_topology_destroy(machine);
    machine = NULL;
}

typedef struct {
    hwloc_bitmap_t allowed, scratch;
    core_map map;
} survey;

/* Returns false if no core was found. Call survey_close either way. */
static bool survey_open(survey *out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_machine);
    out->allowed = hwloc_bitmap_alloc();
    out->scratch = hwloc_bitmap_alloc();
    if (!machine || !out->allowed || !out->scratch) return false;
    if (hwloc_get_cpubind(machine, out->allowed, HWLOC_CPUBIND_THREAD) != 0)
        hwloc_bitmap_fill(out->allowed); /* macOS has no masks */
    hwloc_bitmap_and(out->allowed, out->allowed, hwloc_topology_get_allowed_cpuset(machine));
    core_map_make(&out->map, machine, out->allowed);
    return out->map.count > 0;
}

static void survey_close(survey *found) {
    hwloc_bitmap_free(found->allowed);
    hwloc_bitmap_free(found->scratch);
}

int topology_threads(void) {
    survey found;
    int cores = survey_open(&found) ? found.map.useful : (int)sysconf(_SC_NPROCESSORS_ONLN);
    survey_close(&found);
    int quota = machine_cpu_quota();
    return cores < 1 ? 1 : MIN(cores, quota);
}

static bool binds(const survey *found, int threads) {
    return hwloc_topology_get_support(machine)->cpubind->set_thread_cpubind &&
           core_map_binds(&found->map, threads);
}

void topology_bind_workers(const pthread_t *workers, int threads) {
    if (threads == 1) return;
    survey found;
    if (survey_open(&found) && binds(&found, threads))
        for (int i = 1; i < threads; i++)
            if (core_map_worker_cpus(&found.map, i, found.scratch))
                hwloc_set_thread_cpubind(machine, workers[i], found.scratch, 0);
    survey_close(&found);
}

/* Containers often forbid the calls for memory policies. */
static bool interleaves(const survey *found, int threads) {
    hwloc_membind_policy_t policy;
    return core_map_interleaves(&found->map, threads) &&
           hwloc_get_membind(machine, found->scratch, &policy,
                             HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) == 0 &&
           policy == HWLOC_MEMBIND_FIRSTTOUCH;
}

void topology_interleave(void *memory, size_t bytes, int threads) {
    if (threads == 1) return;
    survey found;
    if (survey_open(&found) && interleaves(&found, threads) &&
        core_map_nodes(&found.map, found.scratch))
        hwloc_set_area_membind(machine, memory, bytes, found.scratch, HWLOC_MEMBIND_INTERLEAVE,
                               HWLOC_MEMBIND_BYNODESET);
    survey_close(&found);
}

static void describe_cores(const core_map *map, buffer *out) {
    static const char *const SPEEDS[CORE_SPEEDS] = {"fast", "slower", "much slower"};
    buffer_format(out, "%d usable", map->count);
    for (int speed = 0; speed < CORE_SPEEDS; speed++)
        if (map->by_speed[speed] && map->by_speed[speed] < map->count)
            buffer_format(out, ", %d %s", map->by_speed[speed], SPEEDS[speed]);
    int hardware_threads = hwloc_bitmap_weight(map->allowed);
    if (hardware_threads > map->count)
        buffer_format(out, "; %d hardware threads", hardware_threads);
    if (map->nodes > 1) buffer_format(out, "; %d NUMA nodes", map->nodes);
}

void topology_describe(buffer *cores, buffer *threads) {
    int count = topology_threads();
    buffer_format(threads, "%d by default", count);
    survey found;
    if (survey_open(&found)) {
        describe_cores(&found.map, cores);
        if (count < found.map.useful) buffer_add_text(threads, ", the cgroup's CPU quota");
        if (binds(&found, count)) buffer_add_text(threads, ", bound by core speed and node");
        if (interleaves(&found, count)) buffer_add_text(threads, "; weights are interleaved");
    } else {
        buffer_add_text(cores, "not found by hwloc");
    }
    survey_close(&found);
}

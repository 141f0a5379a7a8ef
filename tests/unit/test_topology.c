/* Threads and their places on made-up machines, and real binding on this one. */
#include "check.h"

#include "base/core_map.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "base/topology.h"

#include <sched.h>
#include <stdatomic.h>

static hwloc_topology_t machine;
static hwloc_bitmap_t allowed, set;
static core_map map;

static int set_up(void **state) {
    (void)state;
    allowed = hwloc_bitmap_alloc();
    set = hwloc_bitmap_alloc();
    return hwloc_topology_init(&machine);
}

static int tear_down(void **state) {
    (void)state;
    hwloc_topology_destroy(machine);
    hwloc_bitmap_free(allowed);
    hwloc_bitmap_free(set);
    return 0;
}

/* `present` lists the hardware threads to keep, so that some cores can have fewer. */
static void build(const char *synthetic, const char *present) {
    hwloc_topology_destroy(machine);
    REQUIRE(hwloc_topology_init(&machine) == 0);
    REQUIRE(hwloc_topology_set_synthetic(machine, synthetic) == 0);
    REQUIRE(hwloc_topology_load(machine) == 0);
    hwloc_bitmap_list_sscanf(set, present);
    REQUIRE(hwloc_topology_restrict(machine, set, 0) == 0);
}

/* A rank of -1 leaves the ranking to hwloc. */
static void add_kind(const char *cpus, int rank, const char *figure, const char *value) {
    struct hwloc_info_s info = {(char *)figure, (char *)value};
    hwloc_bitmap_list_sscanf(set, cpus);
    hwloc_bitmap_and(set, set, hwloc_topology_get_topology_cpuset(machine));
#if HWLOC_API_VERSION >= 0x30000
    struct hwloc_infos_s infos = {.array = &info, .count = 1};
    REQUIRE(hwloc_cpukinds_register(machine, set, rank, &infos, 0) == 0);
#else
    REQUIRE(hwloc_cpukinds_register(machine, set, rank, 1, &info, 0) == 0);
#endif
}

static void expect_cores(const char *mask, int fast, int slower, int slowest, int useful) {
    hwloc_bitmap_list_sscanf(allowed, mask);
    core_map_make(&map, machine, allowed);
    assert_int_equal(map.by_speed[CORE_FAST], fast);
    assert_int_equal(map.by_speed[CORE_SLOWER], slower);
    assert_int_equal(map.by_speed[CORE_SLOWEST], slowest);
    assert_int_equal(map.useful, useful);
}

static void expect_set(const char *expected) {
    char found[200];
    hwloc_bitmap_list_snprintf(found, sizeof found, set);
    assert_string_equal(found, expected);
}

static void expect_worker(int worker, const char *cpus) {
    assert_true(core_map_worker_cpus(&map, worker, set));
    expect_set(cpus);
}

static void expect_nodes(const char *nodes) {
    assert_true(core_map_nodes(&map, set));
    expect_set(nodes);
}

TEST(intel_hybrid_uses_its_e_cores_last_and_not_its_low_power_cores) {
    build("core:10 pu:2", "0-8,10,12,14,16,18"); /* 4 cores with SMT, and 6 without */
    add_kind("0-", 1024, "LinuxCapacity", "1024");
    add_kind("0-3", -1, "FrequencyMaxMHz", "4500");
    add_kind("4-7", -1, "FrequencyMaxMHz", "4800");
    add_kind("8-14", -1, "FrequencyMaxMHz", "3600");
    add_kind("16-18", -1, "FrequencyMaxMHz", "2500");
    expect_cores("0-", 4, 4, 2, 8);
    expect_worker(3, "0-7");
    expect_worker(4, "8,10,12,14");
    expect_worker(9, "16,18");
    for (int threads = 1; threads <= 14; threads++)
        assert_int_equal(core_map_binds(&map, threads), threads >= 8 && threads <= 10);
    assert_false(core_map_interleaves(&map, 14));

    expect_cores("16,18", 2, 0, 0, 2);
    assert_false(core_map_binds(&map, 2));
}

TEST(boost_clocks_do_not_make_equal_cores_differ) {
    build("l3:2 core:8 pu:2", "0-");
    add_kind("0-3", -1, "FrequencyMaxMHz", "5880");
    add_kind("4-15", -1, "FrequencyMaxMHz", "5700");
    add_kind("16-31", -1, "FrequencyMaxMHz", "5050");
    expect_cores("0-", 16, 0, 0, 16);
    assert_false(core_map_binds(&map, 16));
}

TEST(apple_ranks_leave_out_efficiency_cores_unless_they_are_most) {
    build("core:12 pu:1", "0-");
    add_kind("0-3", 0, "DarwinCompatible", "apple,icestorm");
    add_kind("4-11", 1, "DarwinCompatible", "apple,firestorm");
    expect_cores("0-", 8, 0, 4, 8);
    expect_worker(0, "4-11");
    expect_cores("0-5", 2, 0, 4, 6);
    expect_cores("0-3", 4, 0, 0, 4);
}

TEST(arm_capacities_tell_little_cores_at_a_high_clock) {
    build("core:8 pu:1", "0-");
    add_kind("0-3", 400, "LinuxCapacity", "400");
    add_kind("0-3", -1, "FrequencyMaxMHz", "2000");
    add_kind("4-7", 1024, "LinuxCapacity", "1024");
    add_kind("4-7", -1, "FrequencyMaxMHz", "2400");
    expect_cores("0-", 4, 0, 4, 4);
    assert_true(core_map_binds(&map, 4));
    expect_worker(3, "4-7");
}

TEST(two_sockets_with_smt_take_turns) {
    build("pack:2 [numa] core:32 pu:2", "0-");
    expect_cores("0-", 64, 0, 0, 64);
    for (int worker = 0; worker < 64; worker++)
        expect_worker(worker, worker % 2 ? "64-127" : "0-63");
    assert_true(core_map_binds(&map, 64));
    assert_false(core_map_binds(&map, 32) || core_map_binds(&map, 128));
    assert_true(core_map_interleaves(&map, 33));
    assert_false(core_map_interleaves(&map, 32));
    expect_nodes("0-1");
}

TEST(nps4_stays_inside_a_mask) {
    build("pack:2 group:4 [numa] core:16 pu:2", "0-");
    expect_cores("0-", 128, 0, 0, 128);
    assert_int_equal(map.nodes, 8);
    expect_worker(13, "160-191");

    expect_cores("31-34,100", 4, 0, 0, 4);
    static const char *const CPUS[] = {"31", "32-34", "100", "32-34"};
    for (int worker = 0; worker < 4; worker++) expect_worker(worker, CPUS[worker]);
    expect_nodes("0-1,3");

    expect_cores("32-63", 16, 0, 0, 16);
    assert_false(core_map_binds(&map, 16) || core_map_interleaves(&map, 32));
}

TEST(weights_avoid_memory_without_cores) {
    build("pack:2 [numa] [numa] core:4 pu:1", "0-");
    expect_cores("0-", 8, 0, 0, 8);
    expect_nodes("0,2");
}

TEST(hardware_threads_stand_in_for_unnamed_cores) {
    build("pu:2000", "0-");
    expect_cores("0-", MAX_CORES, 0, 0, MAX_CORES);
}

#ifdef __linux__
typedef struct {
    atomic_int arrived;
    cpu_set_t masks[2];
} masks_seen;

static void note_mask(void *context, int index, int worker) {
    (void)index;
    masks_seen *seen = context;
    sched_getaffinity(0, sizeof(cpu_set_t), &seen->masks[worker]);
    for (seen->arrived++; seen->arrived < 2;) sched_yield();
}

static void expect_masks(const cpu_set_t *caller, const cpu_set_t *worker) {
    bough_error error;
    masks_seen seen = {0};
    REQUIRE(sched_setaffinity(0, sizeof *caller, caller) == 0);
    assert_int_equal(topology_threads(), MIN(CPU_COUNT(caller), machine_cpu_quota()));
    pool *workers = pool_open(2, &error);
    REQUIRE_OK(workers, error);
    pool_run(workers, 2, note_mask, &seen);
    pool_close(workers);
    assert_true(CPU_EQUAL(&seen.masks[0], caller) && CPU_EQUAL(&seen.masks[1], worker));
}

/* hwloc is told that this machine's first two CPUs are on two nodes. */
TEST(a_pool_binds_its_workers_and_weights_are_interleaved) {
    cpu_set_t both, first = {0}, second = {0};
    REQUIRE(sched_getaffinity(0, sizeof both, &both) == 0);
    if (!CPU_ISSET(0, &both) || !CPU_ISSET(1, &both)) skip();
    CPU_SET(0, &first);
    CPU_SET(1, &second);
    CPU_OR(&both, &first, &second);
    setenv("HWLOC_SYNTHETIC", "pack:2 [numa] core:1 pu:1", 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
    expect_masks(&first, &first);
    expect_masks(&both, &second);

    bough_error error;
    region weights;
    hwloc_membind_policy_t policy;
    REQUIRE(hwloc_topology_load(machine) == 0);
    if (hwloc_get_membind(machine, set, &policy, HWLOC_MEMBIND_THREAD) != 0 ||
        policy != HWLOC_MEMBIND_FIRSTTOUCH)
        return; /* the system forbids policies, or the user has set one */
    REQUIRE_OK(region_open(&weights, 4096, true, &error), error);
    topology_interleave(weights.data, 4096, 2);
    REQUIRE(hwloc_get_area_membind(machine, weights.data, 4096, set, &policy, 0) == 0);
    assert_int_equal(policy, HWLOC_MEMBIND_INTERLEAVE);
    region_close(&weights);
}
#endif

#define WITH_MACHINE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    setenv("HWLOC_PLUGINS_PATH", "", 1); /* as the program does */
    const struct CMUnitTest tests[] = {
        WITH_MACHINE(intel_hybrid_uses_its_e_cores_last_and_not_its_low_power_cores),
        WITH_MACHINE(boost_clocks_do_not_make_equal_cores_differ),
        WITH_MACHINE(apple_ranks_leave_out_efficiency_cores_unless_they_are_most),
        WITH_MACHINE(arm_capacities_tell_little_cores_at_a_high_clock),
        WITH_MACHINE(two_sockets_with_smt_take_turns),
        WITH_MACHINE(nps4_stays_inside_a_mask),
        WITH_MACHINE(weights_avoid_memory_without_cores),
        WITH_MACHINE(hardware_threads_stand_in_for_unnamed_cores),
#ifdef __linux__
        WITH_MACHINE(a_pool_binds_its_workers_and_weights_are_interleaved),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

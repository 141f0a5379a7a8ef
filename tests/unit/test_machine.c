/* CPU quotas, memory and GPUs, read from made-up /dev, /proc and /sys trees. */
#include "check.h"

#ifdef __linux__
#include "base/machine.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char root[64];

static void put(const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *out = fopen(path, "w");
    REQUIRE(out);
    fputs(text, out);
    fclose(out);
}

static int set_up(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/bough-machine-XXXXXX");
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int tear_down(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH);
}

TEST(obeys_a_parent_cgroups_quota) {
    put("proc/self/cgroup", "0::/outer/inner\n");
    put("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
    assert_int_equal(machine_cpu_quota_under(root), INT_MAX);
    put("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
    assert_int_equal(machine_cpu_quota_under(root), 2);
}

TEST(obeys_a_version_1_quota_in_a_container) {
    put("proc/self/cgroup", "5:memory:/docker/x\n4:cpu,cpuacct:/docker/x\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(machine_cpu_quota_under(root), INT_MAX);
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(machine_cpu_quota_under(root), 1);
}

TEST(free_memory_obeys_the_cgroup_and_leaves_out_page_cache) {
    put("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    2000 kB\n");
    put("proc/self/cgroup", "0::/\n");
    put("sys/fs/cgroup/memory.max", "max\n");
    put("sys/fs/cgroup/memory.current", "700000\n");
    put("sys/fs/cgroup/memory.stat", "anon 200000\ninactive_file 400000\nactive_file 100000\n");
    assert_int_equal(machine_free_memory_under(root), 2000 * 1024);
    put("sys/fs/cgroup/memory.max", "1000000\n");
    assert_int_equal(machine_free_memory_under(root), 800000);
}

TEST(a_gpu_takes_a_file_that_computes) {
    put("dev/null", "");
    put("dev/dri/card0", ""); /* all that a server's display chip has */
    assert_false(machine_may_have_gpu_under(root));
    put("dev/dri/renderD129", "");
    assert_true(machine_may_have_gpu_under(root));
}

#define WITH_TREE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_TREE(obeys_a_parent_cgroups_quota),
        WITH_TREE(obeys_a_version_1_quota_in_a_container),
        WITH_TREE(free_memory_obeys_the_cgroup_and_leaves_out_page_cache),
        WITH_TREE(a_gpu_takes_a_file_that_computes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void) {
    print_message("skipped: these files exist on Linux only\n");
    return 0;
}
#endif

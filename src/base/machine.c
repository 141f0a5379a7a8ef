#include "base/machine.h"

#include "base/file.h"
#include "base/numbers.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int machine_cpu_quota(void) { return machine_cpu_quota_under(""); }
uint64_t machine_free_memory(void) { return machine_free_memory_under(""); }
bool machine_may_have_gpu(void) { return machine_may_have_gpu_under(""); }

uint64_t machine_memory(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

#ifdef __APPLE__
#include <sys/sysctl.h>

void machine_add_name(buffer *out) {
    char name[256] = "";
    size_t size = sizeof name - 1;
    if (sysctlbyname("machdep.cpu.brand_string", name, &size, NULL, 0) == 0)
        buffer_add_text(out, name);
}

static int64_t system_value(const char *name) {
    int64_t value = 0; /* little-endian, so a 32-bit answer fits too */
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

int machine_cpu_quota_under(const char *root) {
    (void)root;
    return INT_MAX;
}

/* macOS compresses and pages out other programs on demand, so most of its memory is available. */
uint64_t machine_free_memory_under(const char *root) {
    (void)root;
    return (uint64_t)system_value("hw.memsize") / 4 * 3;
}

/* macOS enforces neither limit. */
uint64_t machine_address_space_left(void) { return UINT64_MAX; }

bool machine_may_have_gpu_under(const char *root) {
    (void)root;
    return true;
}

bool machine_has_dotprod(void) { return system_value("hw.optional.arm.FEAT_DotProd") != 0; }

/* Apple's cores are reported to run matmuls no faster with i8mm. */
bool machine_has_i8mm(void) { return false; }

#else
#include <glob.h>
#include <sys/auxv.h>
#include <sys/resource.h>

enum { PATH_SIZE = 4096, MAX_STATUS_BYTES = 1 << 20 };

/* On most Arm machines, /proc/cpuinfo has no model name. */
void machine_add_name(buffer *out) {
    enum { MAX_CPUINFO_BYTES = 16 << 20 };
    buffer text = {0};
    bough_error ignored;
    file_read_all("/proc/cpuinfo", MAX_CPUINFO_BYTES, &text, &ignored);
    const char *line = strstr(buffer_view(&text).data, "model name");
    const char *name = line ? strstr(line, ": ") : NULL;
    if (name) buffer_add(out, name + 2, strcspn(name + 2, "\n"));
    buffer_free(&text);
}

static bool read_status(const char *folder, const char *name, buffer *out) {
    char path[PATH_SIZE];
    bough_error ignored;
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_SIZE &&
           file_read_all(path, MAX_STATUS_BYTES, out, &ignored);
}

/* The number after the first `label` in a status file. NAN if there is none, as for "max". */
static double read_number(const char *folder, const char *name, const char *label) {
    buffer text = {0};
    const char *at =
        read_status(folder, name, &text) ? strstr(buffer_view(&text).data, label) : NULL;
    char *end = NULL;
    double value = at ? strtod(at + strlen(label), &end) : NAN;
    if (at && end == at + strlen(label)) value = NAN;
    buffer_free(&text);
    return value;
}

/* Reads one limit from a cgroup's folder (cgroup v2 or v1). Returns NAN if it sets none. */
typedef double cgroup_limit(const char *folder);

static double cpu_quota(const char *folder) {
    double cores = fmax(read_number(folder, "cpu.max", "") / read_number(folder, "cpu.max", " "),
                        read_number(folder, "cpu.cfs_quota_us", "") /
                            read_number(folder, "cpu.cfs_period_us", ""));
    return cores > 0 ? cores : NAN;
}

/* A cgroup's usage includes the page cache, which is reclaimed on demand and so counts as free. */
static double memory_left(const char *folder) {
    double limit = fmin(read_number(folder, "memory.max", ""),
                        read_number(folder, "memory.limit_in_bytes", ""));
    double used = fmax(read_number(folder, "memory.current", ""),
                       read_number(folder, "memory.usage_in_bytes", ""));
    double cached = read_number(folder, "memory.stat", "\ninactive_file ") +
                    read_number(folder, "memory.stat", "\nactive_file ");
    return limit - fmax(used - fmax(cached, 0), 0);
}

/* The tightest limit of the cgroup on one "ID:CONTROLLERS:PATH" line and of all its parents. */
static double limit_on_line(const char *root, char *line, cgroup_limit *limit) {
    char *controllers = strchr(line, ':'), *path = controllers ? strchr(++controllers, ':') : NULL;
    if (!path) return NAN;
    *path++ = '\0';
    double tightest = NAN;
    for (char *cut = path + strlen(path); cut; cut = strrchr(path, '/')) {
        char folder[PATH_SIZE];
        *cut = '\0';
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, path);
        tightest = fmin(tightest, limit(folder));
    }
    return tightest;
}

static double tightest_limit(const char *root, cgroup_limit *limit) {
    buffer text = {0};
    double tightest = NAN;
    if (read_status(root, "proc/self/cgroup", &text) && text.data) {
        char *rest;
        for (char *line = strtok_r(text.data, "\n", &rest); line;
             line = strtok_r(NULL, "\n", &rest))
            tightest = fmin(tightest, limit_on_line(root, line, limit));
    }
    buffer_free(&text);
    return tightest;
}

/* A CPU quota is rounded down, because spinning threads that exceed it are all throttled. */
int machine_cpu_quota_under(const char *root) {
    return (int)fmax(fmin(INT_MAX, tightest_limit(root, cpu_quota)), 1);
}

uint64_t machine_free_memory_under(const char *root) {
    double installed = (double)machine_memory();
    double available = fmin(1024 * read_number(root, "proc/meminfo", "MemAvailable:"), installed);
    return (uint64_t)fmax(fmin(available, tightest_limit(root, memory_left)), 0);
}

/* `label` names the line of /proc/self/status that the kernel compares with this limit. */
static uint64_t left_under(int resource, const char *label) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return UINT64_MAX;
    uint64_t used = 1024 * (uint64_t)fmax(read_number("/proc/self", "status", label), 0);
    return limit.rlim_cur - MIN(used, limit.rlim_cur);
}

uint64_t machine_address_space_left(void) {
    uint64_t all = left_under(RLIMIT_AS, "VmSize:"), data = left_under(RLIMIT_DATA, "VmData:");
    return MIN(all, data);
}

/* NVIDIA's device files are created on first use, so its kernel module counts too. /dev/dxg is the
 * GPU device under WSL. */
bool machine_may_have_gpu_under(const char *root) {
    static const char *const SIGNS[] = {"dev/dri/renderD*", "dev/nvidia*", "sys/module/nvidia",
                                        "dev/nv*gpu",       "dev/dxg",     "dev/kgsl*",
                                        "dev/mali*"};
    int result = GLOB_NOMATCH;
    for (size_t i = 0; i < COUNT_OF(SIGNS) && result == GLOB_NOMATCH; i++) {
        char pattern[PATH_SIZE];
        glob_t found = {0};
        snprintf(pattern, sizeof pattern, "%s/%s", root, SIGNS[i]);
        result = glob(pattern, GLOB_NOSORT, NULL, &found);
        globfree(&found);
    }
    return result != GLOB_NOMATCH;
}

bool machine_has_dotprod(void) {
#ifdef __aarch64__
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
    return false;
#endif
}

bool machine_has_i8mm(void) {
#ifdef __aarch64__
    return machine_has_dotprod() && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#else
    return false;
#endif
}
#endif

#ifdef __x86_64__
#include <cpuid.h>

bool machine_has_avx2(void) {
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

bool machine_has_avxvnni(void) {
    unsigned eax, ebx, ecx, edx;
    return machine_has_avx2() && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) &&
           (eax & bit_AVXVNNI);
}

bool machine_has_avx512(void) {
    return machine_has_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}
#else
bool machine_has_avx2(void) { return false; }
bool machine_has_avxvnni(void) { return false; }
bool machine_has_avx512(void) { return false; }
#endif

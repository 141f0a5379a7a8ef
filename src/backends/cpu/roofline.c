#include "backends/cpu/roofline.h"

#include "backends/cpu/dispatch.h"
#include "base/clock.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "base/topology.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum {
    REPEATS = 3,
    SLAB_BYTES = 4 << 20,
    MAX_SLABS = 192, /* far more than a desktop's cache holds */
    MULTIPLY_ROUNDS = 1000000,
    MULTIPLY_TASKS = 16, /* for each thread */
};

typedef struct {
    const kernel_set *kernels;
    uint8_t *data;
    int streams, ahead;
    atomic_ullong done; /* bytes or multiply-adds */
} probe;

static void fill_slab(void *context, int slab, int worker) {
    (void)worker;
    memset(((probe *)context)->data + (size_t)slab * SLAB_BYTES, 1, SLAB_BYTES);
}

static void read_slab(void *context, int slab, int worker) {
    (void)worker;
    probe *job = context;
    /* An odd number of lines keeps the streams out of each other's cache sets. */
    size_t stream_bytes = (size_t)(SLAB_BYTES / job->streams - 67 * 64);
    job->kernels->read_streams(job->data + (size_t)slab * SLAB_BYTES, stream_bytes, job->streams,
                               job->ahead);
    job->done += stream_bytes * (size_t)job->streams;
}

static void multiply(void *context, int index, int worker) {
    (void)index, (void)worker;
    probe *job = context;
    job->done += job->kernels->multiply_only(MULTIPLY_ROUNDS);
}

static double best_rate(pool *workers, int tasks, pool_task *task, probe *job) {
    double best = 0;
    for (int i = 0; i < REPEATS; i++) {
        job->done = 0;
        double start = clock_seconds();
        pool_run(workers, tasks, task, job);
        best = fmax(best, (double)job->done / (clock_seconds() - start));
    }
    return best;
}

bool cpu_measure_limits(int threads, cpu_limits *out, bough_error *error) {
    *out = (cpu_limits){0};
    probe job = {kernels_usable(0)};
    if (!job.kernels->read_streams) return true;
    uint64_t affordable = machine_free_memory() / 2 / SLAB_BYTES + 1;
    int slabs = (int)MIN(affordable, MAX_SLABS);
    region memory = {0};
    pool *workers = pool_open(threads, error);
    bool ok = workers && region_open(&memory, (size_t)slabs * SLAB_BYTES, true, error);
    if (ok) {
        job.data = memory.data;
        topology_interleave(memory.data, (size_t)slabs * SLAB_BYTES,
                            threads); /* as the weights are */
        pool_run(workers, slabs, fill_slab, &job);
        /* Machines differ in the streams and prefetching that keep the most reads in flight. */
        static const int distances[] = {0, 2048, 8192};
        for (job.streams = 1; job.streams <= 8; job.streams *= 2)
            for (size_t i = 0; i < COUNT_OF(distances); i++) {
                job.ahead = distances[i];
                out->read_bytes = fmax(out->read_bytes, best_rate(workers, slabs, read_slab, &job));
            }
        out->multiply_adds = best_rate(workers, MULTIPLY_TASKS * threads, multiply, &job);
    }
    region_close(&memory);
    pool_close(workers);
    return ok;
}

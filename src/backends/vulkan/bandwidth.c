/* Measures the bandwidth of the device's memory. */
#include "backends/vulkan/gpu.h"
#include "base/clock.h"
#include "base/numbers.h"

enum {
    THREADS = 128,
    LOADS = 16,
    GROUP_BYTES = THREADS * LOADS * 16,
    MOST_BYTES = 1 << 30, /* well beyond any cache */
    SOFTWARE_BYTES = 32 << 20,
    SWEEPS = 4, /* in each run, so that the cost of submitting it is negligible */
};

static const double SECONDS = 0.5;

static bool record(gpu_commands *list, const gpu_span *memory, bough_error *error) {
    for (int i = 0; i < SWEEPS; i++) {
        gpu_dispatch(list, &(gpu_launch){{"bandwidth", {THREADS, LOADS}},
                                         &memory->address,
                                         sizeof memory->address,
                                         {(uint32_t)(memory->bytes / GROUP_BYTES)}});
        gpu_barrier(list);
    }
    return gpu_commands_finish(list, error);
}

/* Takes the best of several runs, since the GPU's clocks are still low during the first. */
static double measure(gpu *device, gpu_commands *list, uint64_t bytes, bough_error *error) {
    double best = 0, first = clock_seconds();
    for (int run = 0; run < 2 || clock_seconds() - first < SECONDS; run++) {
        double start = clock_seconds();
        if (!gpu_run(device, &list, 1, error)) return 0;
        double speed = SWEEPS * (double)bytes / (clock_seconds() - start);
        best = MAX(best, speed);
    }
    return best;
}

double vulkan_bandwidth(int index, bough_error *error) {
    gpu *device = gpu_open(index, NULL, error);
    if (!device) return 0;
    const gpu_info *about = &gpu_describe(device)->about;
    uint64_t bytes = about->kind == GPU_SOFTWARE ? SOFTWARE_BYTES : MOST_BYTES;
    bytes = MIN(bytes, MIN(about->free_memory, about->largest_allocation) / 2);
    bytes = MAX(bytes / GROUP_BYTES, 1) * GROUP_BYTES;
    gpu_arena arena = {device, GPU_LOCAL};
    gpu_span memory;
    gpu_commands *list = gpu_commands_open(device, error);
    bool ready = list && gpu_take(&arena, bytes, &memory, error) &&
                 gpu_zero(device, &memory, error) && record(list, &memory, error);
    double speed = ready ? measure(device, list, bytes, error) : 0;
    gpu_commands_close(list);
    gpu_arena_free(&arena);
    gpu_close(device);
    return speed;
}

/* vulkan_submissions: runs a list that is too costly for one submission, on device 0. Each of its
 * dispatches adds 1 to a number, which is then printed. */
#include "../made_plan.h"

#include "backends/vulkan/row_steps.h"

enum { DISPATCHES = 10 };

int main(void) {
    gpu *device = gpu_open(0, NULL, &failure);
    need(device);
    gpu_arena arena = {device, GPU_TO_HOST};
    gpu_span span;
    gpu_commands *list = gpu_commands_open(device, &failure);
    need(list && gpu_take(&arena, 2 * sizeof(float), &span, &failure));
    float *numbers = (float *)span.mapped;
    numbers[0] = 0;
    numbers[1] = 1;
    const norm_push push = {
        .source = span.address + sizeof(float), .target = span.address, .width = 1, .adds = true};
    for (int i = 0; i < DISPATCHES; i++) {
        gpu_dispatch(list, &(gpu_launch){{"norm_row", {WORKGROUP}},
                                         &push,
                                         sizeof push,
                                         .cost = GPU_SUBMISSION_COST / 3});
        gpu_barrier(list);
    }
    need(gpu_commands_finish(list, &failure) && gpu_run(device, &list, 1, &failure));
    printf("%g\n", numbers[0]);
    gpu_commands_close(list);
    gpu_arena_free(&arena);
    gpu_close(device);
    return EXIT_SUCCESS;
}

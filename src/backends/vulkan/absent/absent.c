/* Replaces the Vulkan back end in a build without glslc or Vulkan's headers. It lists no device,
 * and says why. */
#include "backends/vulkan/vulkan.h"

static void explain(bough_error *error) {
    error_set(error, BOUGH_UNSUPPORTED,
              "this build of Bough has no Vulkan; install glslc and the Vulkan headers, then run "
              "cmake and build again");
}

int vulkan_list(gpu_info out[MAX_GPUS], bough_error *error) {
    (void)out;
    explain(error);
    return 0;
}

backend *vulkan_open(const plan *model, const vulkan_options *options, bough_error *error) {
    (void)model, (void)options;
    explain(error);
    return NULL;
}

memory_needs vulkan_needs(const plan *model) {
    (void)model;
    return (memory_needs){0};
}

double vulkan_bandwidth(int index, bough_error *error) {
    (void)index;
    explain(error);
    return 0;
}

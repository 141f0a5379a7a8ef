/* Takes the back end's place in a build without glslc or Vulkan's headers. It lists no device, and
 * says why. */
#include "backends/vulkan/vulkan.h"

static void explain(bough_error *error) {
    error_set(error, BOUGH_UNSUPPORTED,
              "this build of Bough has no Vulkan; install glslc and the Vulkan headers, then run "
              "cmake and build again");
}

int vulkan_list(vulkan_device out[VULKAN_MAX_DEVICES], bough_error *error) {
    (void)out;
    explain(error);
    return 0;
}

backend *vulkan_open(const plan *model, const vulkan_options *options, bough_error *error) {
    (void)model, (void)options;
    explain(error);
    return NULL;
}

vulkan_needs vulkan_needs_of(const plan *model) {
    (void)model;
    return (vulkan_needs){0};
}

double vulkan_bandwidth(int index, bough_error *error) {
    (void)index;
    explain(error);
    return 0;
}

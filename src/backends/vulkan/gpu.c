#include "backends/vulkan/device.h"
#include "backends/vulkan/pipelines.h"
#include "base/memory.h"
#include "base/numbers.h"

/* Seconds that one submission may take. */
enum { PATIENCE = 60, SOFTWARE_PATIENCE = 1800 };

const gpu_traits *gpu_describe(const gpu *self) { return &self->physical.traits; }

bool gpu_works(const gpu *self, bough_error *error) {
    if (!self->failed) return true;
    *error = self->failure;
    return false;
}

bool gpu_give_up(gpu *self, const bough_error *why) {
    pthread_mutex_lock(&self->queue_lock);
    if (!self->failed) self->failure = *why;
    self->failed = true;
    pthread_mutex_unlock(&self->queue_lock);
    return false;
}

bool device_make_fence(gpu *self, VkFence *out, bough_error *error) {
    const VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    return api_check(self->vk.CreateFence(self->handle, &info, NULL, out), "make a fence", error);
}

bool device_make_pool(gpu *self, VkCommandPool *out, bough_error *error) {
    const VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = self->physical.queue_family};
    return api_check(self->vk.CreateCommandPool(self->handle, &info, NULL, out), "record commands",
                     error);
}

bool device_make_commands(gpu *self, VkCommandPool pool, VkCommandBuffer *out, bough_error *error) {
    const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              .commandPool = pool, .commandBufferCount = 1};
    return api_check(self->vk.AllocateCommandBuffers(self->handle, &info, out), "record commands",
                     error);
}

bool device_begin(gpu *self, VkCommandBuffer commands, bough_error *error) {
    const VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    return api_check(self->vk.BeginCommandBuffer(commands, &info), "record commands", error);
}

void device_full_barrier(const gpu *self, VkCommandBuffer commands) {
    const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT |
                                        VK_PIPELINE_STAGE_TRANSFER_BIT |
                                        VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT;
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes,
                                     writes | VK_ACCESS_SHADER_READ_BIT |
                                         VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT |
                                         VK_ACCESS_INDIRECT_COMMAND_READ_BIT};
    self->vk.CmdPipelineBarrier(commands, stages, stages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                                &barrier, 0, NULL, 0, NULL);
}

bool device_submit(gpu *self, const VkCommandBuffer *commands, int count, VkFence fence,
                   bough_error *error) {
    if (!gpu_works(self, error)) return false;
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = (uint32_t)count,
                               .pCommandBuffers = commands};
    pthread_mutex_lock(&self->queue_lock);
    VkResult result = self->vk.QueueSubmit(self->queue, 1, &info, fence);
    pthread_mutex_unlock(&self->queue_lock);
    return api_check(result, "start work", error) || gpu_give_up(self, error);
}

/* The wait counts one-second timeouts instead of reading a clock, so time that the machine spends
 * suspended does not count. */
bool device_wait(gpu *self, VkFence fence, bough_error *error) {
    int left = gpu_describe(self)->about.kind == GPU_SOFTWARE ? SOFTWARE_PATIENCE : PATIENCE;
    VkResult result = VK_TIMEOUT;
    for (; result == VK_TIMEOUT && left > 0 && !self->stuck; left--)
        result = self->vk.WaitForFences(self->handle, 1, &fence, true, 1000000000);
    if (result == VK_SUCCESS)
        result = self->vk.ResetFences(self->handle, 1, &fence);
    else if (result != VK_ERROR_DEVICE_LOST)
        self->stuck = true;
    return api_check(result, "finish work", error) || gpu_give_up(self, error);
}

static bool start(gpu *self, int index, const char *cache_folder, bough_error *error) {
    if (!api_open(&self->vk, error) || !physical_find(&self->vk, index, &self->physical, error) ||
        !physical_connect(&self->vk, &self->physical, &self->handle, error))
        return false;
    api_bind_device(&self->vk, self->handle);
    self->vk.GetDeviceQueue(self->handle, self->physical.queue_family, 0, &self->queue);
    for (size_t i = 0; i < COUNT_OF(self->fences); i++)
        if (!device_make_fence(self, &self->fences[i], error)) return false;
    self->pipelines = pipelines_open(self, cache_folder, error);
    return self->pipelines && staging_open(self, error);
}

gpu *gpu_open(int index, const char *cache_folder, bough_error *error) {
    gpu *self = NEW(gpu, error);
    if (!self) return NULL;
    pthread_mutex_init(&self->queue_lock, NULL);
    pthread_mutex_init(&self->run_lock, NULL);
    pthread_mutex_init(&self->staging.lock, NULL);
    if (start(self, index, cache_folder, error)) return self;
    gpu_close(self);
    return NULL;
}

void gpu_close(gpu *self) {
    if (!self || self->stuck) return;
    if (self->handle) {
        staging_close(self);
        pipelines_close(self->pipelines);
        for (size_t i = 0; i < COUNT_OF(self->fences); i++)
            self->vk.DestroyFence(self->handle, self->fences[i], NULL);
        self->vk.DestroyDevice(self->handle, NULL);
    }
    api_close(&self->vk);
    pthread_mutex_destroy(&self->queue_lock);
    pthread_mutex_destroy(&self->run_lock);
    pthread_mutex_destroy(&self->staging.lock);
    free(self);
}

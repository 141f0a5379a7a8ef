#include "backends/vulkan/pipelines.h"

#include "backends/vulkan/spirv.h"
#include "base/background_job.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <xxhash.h>

enum { FILE_VERSION = 1, MAX_FILE_BYTES = 256 << 20 };

typedef struct {
    gpu_kernel kernel;
    VkPipeline handle;
} pipeline;

struct pipeline_store {
    gpu *device;
    pthread_mutex_t lock;
    VkPipelineLayout layout;
    VkPipelineCache cache;
    pipeline *items;
    size_t count, capacity, saved;
    size_t stored_bytes;   /* of the driver's data in the file */
    char path[PATH_BYTES]; /* empty if there is no file */
    background_job writer; /* writes the file, so that no pass waits for the disk */
};

/* Drivers do not validate cache data, so they are given only an undamaged file that this version
 * wrote for the same driver. */
typedef struct {
    char magic[8];
    uint64_t version, identity, sum;
} file_header;

static file_header header_for(const gpu *device, const void *data, size_t bytes) {
    return (file_header){"BoughVk", FILE_VERSION, gpu_describe(device)->about.identity,
                         XXH3_64bits(data, bytes)};
}

static bool open_cache(pipeline_store *store, bough_error *error) {
    const gpu *device = store->device;
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    buffer stored = {0};
    bough_error ignored;
    if (store->path[0] && file_read_all(store->path, MAX_FILE_BYTES, &stored, &ignored) &&
        stored.length > sizeof(file_header)) {
        info.pInitialData = stored.data + sizeof(file_header);
        size_t bytes = stored.length - sizeof(file_header);
        file_header expected = header_for(device, info.pInitialData, bytes);
        if (memcmp(stored.data, &expected, sizeof expected) == 0) info.initialDataSize = bytes;
    }
    VkResult result = device->vk.CreatePipelineCache(device->handle, &info, NULL, &store->cache);
    if (result != VK_SUCCESS && info.initialDataSize) {
        info.initialDataSize = 0;
        result = device->vk.CreatePipelineCache(device->handle, &info, NULL, &store->cache);
    }
    store->stored_bytes = info.initialDataSize;
    buffer_free(&stored);
    return api_check(result, "make a pipeline cache", error);
}

/* The file's new contents, for the caller to free, or NULL if they have not changed. The caller
 * holds the lock. */
static char *export_cache(pipeline_store *store, size_t *length) {
    const gpu *device = store->device;
    bough_error ignored;
    size_t bytes = 0;
    if (device->vk.GetPipelineCacheData(device->handle, store->cache, &bytes, NULL) != VK_SUCCESS ||
        bytes == store->stored_bytes || bytes > MAX_FILE_BYTES - sizeof(file_header))
        return NULL;
    store->stored_bytes = bytes;
    char *whole = NEW_ARRAY(char, sizeof(file_header) + bytes, &ignored);
    if (!whole) return NULL;
    char *data = whole + sizeof(file_header);
    if (device->vk.GetPipelineCacheData(device->handle, store->cache, &bytes, data) != VK_SUCCESS) {
        free(whole);
        return NULL;
    }
    file_header header = header_for(device, data, bytes);
    memcpy(whole, &header, sizeof header);
    *length = sizeof header + bytes;
    return whole;
}

static void write_cache(void *context) {
    pipeline_store *store = context;
    size_t length = 0;
    pthread_mutex_lock(&store->lock);
    char *whole = export_cache(store, &length);
    store->saved = store->count;
    pthread_mutex_unlock(&store->lock);
    bough_error ignored;
    if (whole) path_replace(store->path, (slice){whole, length}, &ignored);
    free(whole);
}

void pipelines_save(pipeline_store *store) {
    pthread_mutex_lock(&store->lock);
    if (store->path[0] && store->saved < store->count) background_job_start(&store->writer);
    pthread_mutex_unlock(&store->lock);
}

/* Runs after each write, in case another save was requested during it. */
static void save_again(void *context) { pipelines_save(context); }

pipeline_store *pipelines_open(gpu *device, const char *cache_folder, bough_error *error) {
    pipeline_store *store = NEW(pipeline_store, error);
    if (!store) return NULL;
    store->device = device;
    pthread_mutex_init(&store->lock, NULL);
    const VkPhysicalDeviceProperties *properties = &device->physical.properties;
    bough_error ignored;
    bool has_file = cache_folder &&
                    path_format(store->path, &ignored, "%s/vulkan/%04x-%04x.pipelines",
                                cache_folder, properties->vendorID, properties->deviceID) &&
                    background_job_open(&store->writer, (callback){write_cache, store},
                                        (callback){save_again, store}, &ignored);
    if (!has_file) store->path[0] = '\0';
    const VkPipelineLayoutCreateInfo info = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .pushConstantRangeCount = 1,
        .pPushConstantRanges =
            &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, GPU_PUSH_BYTES}};
    if (api_check(device->vk.CreatePipelineLayout(device->handle, &info, NULL, &store->layout),
                  "make a pipeline layout", error) &&
        open_cache(store, error))
        return store;
    pipelines_close(store);
    return NULL;
}

void pipelines_close(pipeline_store *store) {
    if (!store) return;
    background_job_close(&store->writer);
    const gpu *device = store->device;
    for (size_t i = 0; i < store->count; i++)
        device->vk.DestroyPipeline(device->handle, store->items[i].handle, NULL);
    device->vk.DestroyPipelineCache(device->handle, store->cache, NULL);
    device->vk.DestroyPipelineLayout(device->handle, store->layout, NULL);
    pthread_mutex_destroy(&store->lock);
    free(store->items);
    free(store);
}

VkPipelineLayout pipelines_layout(const pipeline_store *store) { return store->layout; }

static bool make_module(const gpu *device, const char *name, VkShaderModule *out,
                        bough_error *error) {
    const embedded_file *shader = SHADER_FILES;
    while (shader->name && strcmp(shader->name, name) != 0) shader++;
    INVARIANT(shader->name);
    buffer code = {0};
    spirv_make_exact(shader->contents, &code);
    const VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = code.length, .pCode = (void *)code.data};
    bool ok = buffer_check(&code, error) &&
              api_check(device->vk.CreateShaderModule(device->handle, &info, NULL, out),
                        "load the shader", error);
    buffer_free(&code);
    return ok;
}

static bool compile(const pipeline_store *store, pipeline *item, bough_error *error) {
    const gpu *device = store->device;
    const physical_device *physical = &device->physical;
    uint32_t subgroup = (uint32_t)physical->traits.about.subgroup_size;
    uint32_t values[GPU_CONSTANTS + 1] = {[GPU_CONSTANTS] = subgroup};
    memcpy(values, item->kernel.constants, sizeof item->kernel.constants);
    INVARIANT(values[0] && values[0] % subgroup == 0 && values[0] <= physical->traits.invocations);
    VkSpecializationMapEntry entries[COUNT_OF(values)];
    for (uint32_t i = 0; i < COUNT_OF(values); i++)
        entries[i] = (VkSpecializationMapEntry){i, i * (uint32_t)sizeof *values, sizeof *values};
    const VkSpecializationInfo constants = {COUNT_OF(values), entries, sizeof values, values};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pinned = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL, subgroup};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  physical->pins_subgroups ? &pinned : NULL,
                  physical->fills_subgroups
                      ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
                      : 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main", .pSpecializationInfo = &constants},
        .layout = store->layout};
    if (!make_module(device, item->kernel.shader, &info.stage.module, error)) return false;
    VkResult result = device->vk.CreateComputePipelines(device->handle, store->cache, 1, &info,
                                                        NULL, &item->handle);
    device->vk.DestroyShaderModule(device->handle, info.stage.module, NULL);
    return api_check(result, "compile the shader", error);
}

static bool same_kernel(const gpu_kernel *a, const gpu_kernel *b) {
    return memcmp(a->constants, b->constants, sizeof a->constants) == 0 &&
           strcmp(a->shader, b->shader) == 0;
}

bool pipelines_find(pipeline_store *store, const gpu_kernel *kernel, VkPipeline *out,
                    bough_error *error) {
    pthread_mutex_lock(&store->lock);
    size_t at = 0;
    while (at < store->count && !same_kernel(&store->items[at].kernel, kernel)) at++;
    if (at == store->count && GROW(store->items, store->capacity, at + 1, error)) {
        store->items[at].kernel = *kernel;
        store->count += compile(store, &store->items[at], error);
    }
    bool found = at < store->count;
    if (found) *out = store->items[at].handle;
    pthread_mutex_unlock(&store->lock);
    return found || FAIL_IN(error, "%s", kernel->shader);
}

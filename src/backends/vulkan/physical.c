#include "backends/vulkan/physical.h"

#include "backends/vulkan/spirv.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <stdio.h>
#include <xxhash.h>

static const char PORTABILITY_SUBSET[] = "VK_KHR_portability_subset";

enum {
    USUAL_SUBGROUP = 32,
    SUBGROUP_OPERATIONS = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT |
                          VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                          VK_SUBGROUP_FEATURE_SHUFFLE_BIT,
};

typedef struct {
    bool size_control, integer_dot, budget, portability;
} extensions;

static extensions extensions_of(const vulkan_api *vk, VkPhysicalDevice handle) {
    extensions found = {0};
    bough_error ignored; /* the device then seems to have none */
    uint32_t count = 0;
    vk->EnumerateDeviceExtensionProperties(handle, NULL, &count, NULL);
    VkExtensionProperties *all = NEW_ARRAY(VkExtensionProperties, count, &ignored);
    if (!all || vk->EnumerateDeviceExtensionProperties(handle, NULL, &count, all) < 0) count = 0;
    for (uint32_t i = 0; i < count; i++) {
        const char *name = all[i].extensionName;
        found.size_control |= strcmp(name, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME) == 0;
        found.integer_dot |= strcmp(name, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME) == 0;
        found.budget |= strcmp(name, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME) == 0;
        found.portability |= strcmp(name, PORTABILITY_SUBSET) == 0;
    }
    free(all);
    return found;
}

/* Puts a Vulkan structure into the chain that starts at `head`. */
static void chain(void *head, void *link, bool wanted) {
    if (!wanted) return;
    char *next = (char *)head + offsetof(VkBaseOutStructure, pNext);
    memcpy((char *)link + offsetof(VkBaseOutStructure, pNext), next, sizeof link);
    memcpy(next, &link, sizeof link);
}

/* Only the first missing feature is reported. */
static void require(gpu_info *about, bool met, const char *what) {
    if (!met && !about->unusable[0])
        snprintf(about->unusable, sizeof about->unusable, "it lacks %s", what);
}

static gpu_kind kind_of(VkPhysicalDeviceType type) {
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return GPU_DISCRETE;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return GPU_INTEGRATED;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return GPU_SOFTWARE;
    default: return GPU_VIRTUAL;
    }
}

/* On a device with unified memory all heaps count. On any other, only the largest device-local one
 * does. */
static void read_memory(const vulkan_api *vk, physical_device *out, bool has_budget) {
    VkPhysicalDeviceMemoryProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    chain(&all, &budget, has_budget);
    vk->GetPhysicalDeviceMemoryProperties2(out->handle, &all);
    out->memory = all.memoryProperties;
    gpu_info *about = &out->traits.about;
    for (uint32_t i = 0; i < out->memory.memoryHeapCount; i++) {
        VkMemoryHeap heap = out->memory.memoryHeaps[i];
        uint64_t allowed = has_budget ? MIN(budget.heapBudget[i], heap.size) : heap.size;
        uint64_t left = allowed - MIN(budget.heapUsage[i], allowed);
        if (about->unified) {
            about->memory += heap.size;
            about->free_memory += left;
        } else if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT && heap.size > about->memory) {
            about->memory = heap.size;
            about->free_memory = left;
        }
    }
}

/* Prefers a queue family without graphics, which can run alongside the desktop's drawing. */
static void choose_queue(const vulkan_api *vk, physical_device *out) {
    VkQueueFamilyProperties families[16];
    uint32_t count = COUNT_OF(families);
    vk->GetPhysicalDeviceQueueFamilyProperties(out->handle, &count, families);
    int best = 0;
    for (uint32_t i = 0; i < count; i++) {
        VkQueueFlags flags = families[i].queueFlags;
        int worth = !(flags & VK_QUEUE_COMPUTE_BIT) ? 0 : flags & VK_QUEUE_GRAPHICS_BIT ? 1 : 2;
        if (worth > best) out->queue_family = i;
        best = MAX(best, worth);
    }
    require(&out->traits.about, best > 0, "a compute queue");
}

/* Returns whether the device has 8-bit dot products at all. */
static bool read_features(const vulkan_api *vk, physical_device *out, extensions has) {
    VkPhysicalDeviceFeatures2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    VkPhysicalDeviceVulkan12Features core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceSubgroupSizeControlFeatures sizes = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
    chain(&all, &core, true);
    chain(&all, &sizes, has.size_control);
    chain(&all, &dot, has.integer_dot);
    vk->GetPhysicalDeviceFeatures2(out->handle, &all);
    require(&out->traits.about, core.bufferDeviceAddress, "buffer device addresses");
    out->pins_subgroups = sizes.subgroupSizeControl;
    out->fills_subgroups = sizes.computeFullSubgroups;
    return dot.shaderIntegerDotProduct;
}

/* Fixes the subgroup size. A driver could otherwise give each pipeline a different one, which would
 * change the order of its sums. */
static void pin_subgroups(physical_device *out,
                          const VkPhysicalDeviceSubgroupSizeControlProperties *sizes) {
    out->pins_subgroups &= (sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
    if (!out->pins_subgroups) return;
    uint32_t size = MIN(MAX(USUAL_SUBGROUP, sizes->minSubgroupSize), sizes->maxSubgroupSize);
    uint64_t most = (uint64_t)sizes->maxComputeWorkgroupSubgroups * size;
    out->traits.about.subgroup_size = (int)size;
    out->traits.invocations = (uint32_t)MIN(out->traits.invocations, most);
}

static void read_properties(const vulkan_api *vk, physical_device *out, extensions has) {
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    VkPhysicalDeviceVulkan11Properties older = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
    VkPhysicalDeviceVulkan12Properties newer = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
    VkPhysicalDeviceShaderIntegerDotProductProperties dot = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
    chain(&all, &older, true);
    chain(&all, &newer, true);
    chain(&all, &sizes, has.size_control);
    chain(&all, &dot, has.integer_dot);
    vk->GetPhysicalDeviceProperties2(out->handle, &all);

    gpu_info *about = &out->traits.about;
    snprintf(about->driver, sizeof about->driver, "%.100s %.150s", newer.driverName,
             newer.driverInfo);
    about->largest_allocation = older.maxMemoryAllocationSize;
    about->subgroup_size = (int)older.subgroupSize;
    about->integer_dot =
        read_features(vk, out, has) &&
        (dot.integerDotProduct4x8BitPackedSignedAccelerated || about->kind == GPU_SOFTWARE);
    pin_subgroups(out, &sizes);
    require(about,
            older.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
                (older.subgroupSupportedOperations & SUBGROUP_OPERATIONS) == SUBGROUP_OPERATIONS &&
                about->subgroup_size >= 4,
            "subgroup arithmetic and shuffles");
    require(about, out->traits.invocations >= 128, "workgroups of 128");
}

static uint64_t identity_of(const physical_device *physical) {
    const VkPhysicalDeviceProperties *properties = &physical->properties;
    const uint32_t numbers[] = {properties->vendorID, properties->deviceID,
                                properties->driverVersion,
                                (uint32_t)physical->traits.about.subgroup_size};
    uint64_t hash = XXH3_64bits(numbers, sizeof numbers);
    hash = XXH3_64bits_withSeed(properties->pipelineCacheUUID, VK_UUID_SIZE, hash);
    for (const embedded_file *shader = SHADER_FILES; shader->name; shader++)
        hash = XXH3_64bits_withSeed(shader->contents.data, shader->contents.length, hash);
    return hash;
}

static void describe(const vulkan_api *vk, VkPhysicalDevice handle, physical_device *out) {
    *out = (physical_device){handle};
    vk->GetPhysicalDeviceProperties(handle, &out->properties);
    const VkPhysicalDeviceLimits *limits = &out->properties.limits;
    gpu_info *about = &out->traits.about;
    snprintf(about->name, sizeof about->name, "%s", out->properties.deviceName);
    about->kind = kind_of(out->properties.deviceType);
    about->unified = about->kind == GPU_INTEGRATED || about->kind == GPU_SOFTWARE;
    about->allocations = limits->maxMemoryAllocationCount;
    about->shared_bytes = limits->maxComputeSharedMemorySize;
    out->traits.invocations =
        MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
    memcpy(out->traits.groups, limits->maxComputeWorkGroupCount, sizeof out->traits.groups);
    require(about, out->properties.apiVersion >= VK_API_VERSION_1_2, "Vulkan 1.2");
    if (about->unusable[0]) return;
    extensions has = extensions_of(vk, handle);
    out->portability = has.portability;
    read_properties(vk, out, has);
    read_memory(vk, out, has.budget);
    choose_queue(vk, out);
    about->identity = identity_of(out);
}

static int enumerate(const vulkan_api *vk, VkPhysicalDevice *handles, bough_error *error) {
    uint32_t count = MAX_GPUS;
    VkResult result = vk->EnumeratePhysicalDevices(vk->instance, &count, handles);
    /* The loader reports a driver that finds no hardware as one that failed. */
    if (result == VK_ERROR_INITIALIZATION_FAILED || (result >= 0 && !count))
        return FAIL(error, BOUGH_NOT_FOUND, "no Vulkan driver found a device");
    return api_check(result, "list the Vulkan devices", error) ? (int)count : 0;
}

int vulkan_list(gpu_info out[MAX_GPUS], bough_error *error) {
    vulkan_api vk;
    VkPhysicalDevice handles[MAX_GPUS];
    int count = api_open(&vk, error) ? enumerate(&vk, handles, error) : 0;
    for (int i = 0; i < count; i++) {
        physical_device physical;
        describe(&vk, handles[i], &physical);
        out[i] = physical.traits.about;
    }
    api_close(&vk);
    return count;
}

bool physical_find(const vulkan_api *vk, int index, physical_device *out, bough_error *error) {
    VkPhysicalDevice handles[MAX_GPUS];
    int count = enumerate(vk, handles, error);
    if (!count) return false;
    if (index < 0 || index >= count)
        return FAIL(error, BOUGH_NOT_FOUND, "there is no such device: the last is vulkan:%d",
                    count - 1);
    describe(vk, handles[index], out);
    const gpu_info *about = &out->traits.about;
    return !about->unusable[0] ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s cannot be used: %s", about->name, about->unusable);
}

bool physical_connect(const vulkan_api *vk, const physical_device *physical, VkDevice *out,
                      bough_error *error) {
    const char *names[3];
    const float priority = 0.5F;
    const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = physical->queue_family,
                                           .queueCount = 1, .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue, .ppEnabledExtensionNames = names};
    VkPhysicalDeviceVulkan12Features core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                             .bufferDeviceAddress = true};
    VkPhysicalDeviceSubgroupSizeControlFeatures sizes = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES, NULL,
        physical->pins_subgroups, physical->fills_subgroups};
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES, NULL, true};
    bool controls = physical->pins_subgroups || physical->fills_subgroups;
    chain(&info, &core, true);
    chain(&info, &sizes, controls);
    chain(&info, &dot, physical->traits.about.integer_dot);
    if (controls) names[info.enabledExtensionCount++] = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
    if (physical->traits.about.integer_dot)
        names[info.enabledExtensionCount++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
    if (physical->portability) names[info.enabledExtensionCount++] = PORTABILITY_SUBSET;
    VkDevice device;
    if (!api_check(vk->CreateDevice(physical->handle, &info, NULL, &device), "open the device",
                   error))
        return false;
    *out = device;
    return true;
}

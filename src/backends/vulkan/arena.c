/* Suballocates device memory. Some drivers allow only 4096 allocations, so small spans share
 * blocks. */
#include "backends/vulkan/device.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/units.h"

enum {
    LEAST_BLOCK = 1 << 20,
    SHARED_BLOCK = 128 << 20,
    /* A shared block is 1 / SHARE of its arena, and a span in it at most 1 / SHARE of the block. */
    SHARE = 8,
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

typedef struct {
    VkMemoryPropertyFlags with, without;
} memory_choice;

/* The memory types to try, best first; each list ends with zeros. A discrete GPU's VRAM never
 * spills to host memory, where a model would run very slowly with no sign of why. */
static const memory_choice *choices_for(const gpu_arena *arena) {
    static const memory_choice own[] = {{LOCAL, MAPPED}, {LOCAL}, {0}};
    static const memory_choice unified[] = {{LOCAL | MAPPED}, {LOCAL}, {MAPPED}, {0}};
    static const memory_choice to_device[] = {{MAPPED, LOCAL}, {MAPPED}, {0}};
    static const memory_choice to_host[] = {{MAPPED | CACHED}, {MAPPED}, {0}};
    if (arena->kind != GPU_LOCAL) return arena->kind == GPU_TO_HOST ? to_host : to_device;
    return gpu_describe(arena->device)->about.unified ? unified : own;
}

static bool suits(VkMemoryPropertyFlags flags, memory_choice choice) {
    return (flags & choice.with) == choice.with && !(flags & choice.without) &&
           !(flags & ~(VkMemoryPropertyFlags)(LOCAL | MAPPED | CACHED));
}

/* Sets *flags to the properties of the memory that it allocated. */
static VkResult allocate(const gpu_arena *arena, gpu_block *block, VkMemoryPropertyFlags *flags) {
    const gpu *device = arena->device;
    const VkPhysicalDeviceMemoryProperties *memory = &device->physical.memory;
    VkMemoryRequirements needs;
    device->vk.GetBufferMemoryRequirements(device->handle, block->buffer, &needs);
    const VkMemoryAllocateFlagsInfo addressed = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    for (const memory_choice *choice = choices_for(arena); choice->with; choice++)
        for (uint32_t i = 0; i < memory->memoryTypeCount; i++) {
            VkMemoryType type = memory->memoryTypes[i];
            if (!(needs.memoryTypeBits >> i & 1) || !suits(type.propertyFlags, *choice) ||
                memory->memoryHeaps[type.heapIndex].size < needs.size)
                continue;
            const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressed,
                                               needs.size, i};
            VkResult result =
                device->vk.AllocateMemory(device->handle, &info, NULL, &block->memory);
            *flags = type.propertyFlags;
            if (result != VK_SUCCESS) block->memory = VK_NULL_HANDLE;
            if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) return result;
            needs.memoryTypeBits &= ~(1U << i);
        }
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static VkResult fill_block(const gpu_arena *arena, gpu_block *block) {
    const gpu *device = arena->device;
    const vulkan_api *vk = &device->vk;
    const VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = block->bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT};
    VkBuffer made;
    VkResult result = vk->CreateBuffer(device->handle, &info, NULL, &made);
    if (result != VK_SUCCESS) return result;
    block->buffer = made;
    VkMemoryPropertyFlags flags = 0;
    result = allocate(arena, block, &flags);
    if (result == VK_SUCCESS) result = vk->BindBufferMemory(device->handle, made, block->memory, 0);
    if (result != VK_SUCCESS) return result;
    block->address = vk->GetBufferDeviceAddress(
        device->handle,
        &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, made});
    block->used = ROUND_UP(block->address, GPU_ALIGNMENT) - block->address;
    block->cached = flags & CACHED;
    bool shared = arena->kind != GPU_LOCAL || gpu_describe(device)->about.unified;
    void *mapped = NULL;
    if (shared && (flags & MAPPED) == MAPPED)
        result = vk->MapMemory(device->handle, block->memory, 0, VK_WHOLE_SIZE, 0, &mapped);
    block->mapped = mapped;
    return result;
}

static void free_block(gpu *device, gpu_block *block) {
    if (!device->stuck) {
        device->vk.DestroyBuffer(device->handle, block->buffer, NULL);
        device->vk.FreeMemory(device->handle, block->memory, NULL);
    }
    device->allocations--;
    free(block);
}

/* Shared blocks grow with the arena, so that little is left over. */
static gpu_block *add_block(gpu_arena *arena, uint64_t bytes, bough_error *error) {
    gpu *device = arena->device;
    const gpu_info *about = &gpu_describe(device)->about;
    uint64_t least = bytes + GPU_ALIGNMENT; /* the buffer's own address may be less aligned */
    if (least > about->largest_allocation) {
        error_set(error, BOUGH_UNSUPPORTED,
                  "%s is needed in one piece, but the device allocates at most %s at once",
                  size_in_words(bytes).text, size_in_words(about->largest_allocation).text);
        return NULL;
    }
    gpu_block *block = NEW(gpu_block, error);
    if (!block) return NULL;
    uint64_t shared = MIN(MAX(arena->bytes / SHARE, LEAST_BLOCK), SHARED_BLOCK);
    block->bytes = bytes > shared / SHARE ? least : MIN(shared, about->largest_allocation);
    VkResult result = ++device->allocations > about->allocations ? VK_ERROR_TOO_MANY_OBJECTS
                                                                 : fill_block(arena, block);
    if (!api_check(result, "allocate", error)) {
        error_prefix(error, "%s more", size_in_words(block->bytes).text);
        free_block(device, block);
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    arena->bytes += block->bytes;
    return block;
}

bool gpu_take(gpu_arena *arena, uint64_t bytes, gpu_span *out, bough_error *error) {
    uint64_t padded = ROUND_UP(MAX(bytes, 1), GPU_ALIGNMENT);
    gpu_block *block = arena->blocks;
    while (block && block->bytes - block->used < padded) block = block->next;
    if (!block) block = add_block(arena, padded, error);
    if (!block) return false;
    *out = (gpu_span){block, block->address + block->used, bytes,
                      block->mapped ? block->mapped + block->used : NULL};
    block->used += padded;
    return true;
}

void gpu_arena_free(gpu_arena *arena) {
    while (arena->blocks) {
        gpu_block *block = arena->blocks;
        arena->blocks = block->next;
        free_block(arena->device, block);
    }
    arena->bytes = 0;
}

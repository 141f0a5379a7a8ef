/* Copies bytes between the host and the device. Mapped memory is used directly, and the rest
 * through a staging buffer. */
#include "backends/vulkan/device.h"
#include "base/numbers.h"

#include <string.h>

bool staging_open(gpu *self, bough_error *error) {
    staging_area *area = &self->staging;
    area->arena = (gpu_arena){self, GPU_TO_HOST};
    return device_make_fence(self, &area->fence, error) &&
           device_make_pool(self, &area->pool, error) &&
           device_make_commands(self, area->pool, &area->commands, error) &&
           gpu_take(&area->arena, GPU_STAGING_BYTES, &area->span, error);
}

void staging_close(gpu *self) {
    gpu_arena_free(&self->staging.arena);
    self->vk.DestroyCommandPool(self->handle, self->staging.pool, NULL);
    self->vk.DestroyFence(self->handle, self->staging.fence, NULL);
}

/* Copies and waits. The caller holds the staging area's lock. If `from` is NULL, it writes
 * zeros. */
static bool copy_now(gpu *self, const gpu_span *to, const gpu_span *from, VkBufferCopy part,
                     bough_error *error) {
    const staging_area *area = &self->staging;
    if (!gpu_works(self, error) || !device_begin(self, area->commands, error)) return false;
    device_full_barrier(self, area->commands);
    part.dstOffset = span_offset(to, part.dstOffset);
    if (from) {
        part.srcOffset = span_offset(from, part.srcOffset);
        self->vk.CmdCopyBuffer(area->commands, from->block->buffer, to->block->buffer, 1, &part);
    } else {
        self->vk.CmdFillBuffer(area->commands, to->block->buffer, part.dstOffset, part.size, 0);
    }
    device_full_barrier(self, area->commands);
    return api_check(self->vk.EndCommandBuffer(area->commands), "record commands", error) &&
           device_submit(self, &area->commands, 1, area->fence, error) &&
           device_wait(self, area->fence, error);
}

bool gpu_write(gpu *self, const gpu_span *to, uint64_t offset, const void *from, size_t bytes,
               bough_error *error) {
    INVARIANT(offset + bytes <= to->bytes);
    if (to->mapped) {
        memcpy(to->mapped + offset, from, bytes);
        return true;
    }
    staging_area *area = &self->staging;
    bool ok = true;
    pthread_mutex_lock(&area->lock);
    for (size_t done = 0; ok && done < bytes; done += GPU_STAGING_BYTES) {
        size_t part = MIN(bytes - done, GPU_STAGING_BYTES);
        memcpy(area->span.mapped, (const uint8_t *)from + done, part);
        ok = copy_now(self, to, &area->span, (VkBufferCopy){0, offset + done, part}, error);
    }
    pthread_mutex_unlock(&area->lock);
    return ok;
}

bool gpu_read(gpu *self, const gpu_span *from, uint64_t offset, void *to, size_t bytes,
              bough_error *error) {
    INVARIANT(offset + bytes <= from->bytes);
    if (from->mapped && from->block->cached) {
        memcpy(to, from->mapped + offset, bytes);
        return true;
    }
    staging_area *area = &self->staging;
    bool ok = true;
    pthread_mutex_lock(&area->lock);
    for (size_t done = 0; ok && done < bytes; done += GPU_STAGING_BYTES) {
        size_t part = MIN(bytes - done, GPU_STAGING_BYTES);
        ok = copy_now(self, &area->span, from, (VkBufferCopy){offset + done, 0, part}, error);
        if (ok) memcpy((uint8_t *)to + done, area->span.mapped, part);
    }
    pthread_mutex_unlock(&area->lock);
    return ok;
}

bool gpu_zero(gpu *self, const gpu_span *span, bough_error *error) {
    if (span->mapped) memset(span->mapped, 0, span->bytes);
    if (span->mapped || !span->bytes) return true;
    pthread_mutex_lock(&self->staging.lock);
    bool ok = copy_now(self, span, NULL, (VkBufferCopy){.size = ROUND_UP(span->bytes, 4)}, error);
    pthread_mutex_unlock(&self->staging.lock);
    return ok;
}

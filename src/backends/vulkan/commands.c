/* A desktop's watchdog resets a GPU that one submission holds for a few seconds. So a command list
 * is cut into pieces by the cost of its dispatches, and gpu_run submits several pieces together
 * only while their total cost stays small. */
#include "backends/vulkan/pipelines.h"
#include "base/memory.h"
#include "base/numbers.h"

enum { SUBMISSION_PIECES = 64 };

typedef struct {
    VkCommandBuffer handle;
    uint64_t cost;
} piece;

struct gpu_commands {
    gpu *device;
    VkCommandPool pool;
    piece *pieces;
    size_t count, capacity;
    VkPipeline bound;
    bool ordered; /* nothing has been recorded since the last barrier */
    int dispatches;
    bough_error error; /* its status is BOUGH_OK until something fails */
};

static piece *last_piece(const gpu_commands *list) { return &list->pieces[list->count - 1]; }

static bool begin_piece(gpu_commands *list) {
    VkCommandBuffer handle;
    if (!GROW(list->pieces, list->capacity, list->count + 1, &list->error) ||
        !device_make_commands(list->device, list->pool, &handle, &list->error) ||
        !device_begin(list->device, handle, &list->error))
        return false;
    list->pieces[list->count++] = (piece){handle};
    list->bound = VK_NULL_HANDLE;
    return true;
}

static bool end_piece(gpu_commands *list) {
    return api_check(list->device->vk.EndCommandBuffer(last_piece(list)->handle), "record commands",
                     &list->error);
}

static void full_barrier(gpu_commands *list) {
    device_full_barrier(list->device, last_piece(list)->handle);
    list->ordered = true;
}

gpu_commands *gpu_commands_open(gpu *self, bough_error *error) {
    gpu_commands *list = NEW(gpu_commands, error);
    if (!list) return NULL;
    list->device = self;
    if (device_make_pool(self, &list->pool, &list->error) && begin_piece(list)) {
        full_barrier(list);
        return list;
    }
    *error = list->error;
    gpu_commands_close(list);
    return NULL;
}

bool gpu_commands_finish(gpu_commands *list, bough_error *error) {
    if (!list->error.status) {
        full_barrier(list);
        end_piece(list);
    }
    pipelines_save(list->device->pipelines);
    if (list->error.status) *error = list->error;
    return !list->error.status;
}

void gpu_commands_close(gpu_commands *list) {
    if (!list) return;
    const gpu *device = list->device;
    if (!device->stuck) device->vk.DestroyCommandPool(device->handle, list->pool, NULL);
    free(list->pieces);
    free(list);
}

/* Records the pipeline and push constants for a dispatch. Returns NULL if the list has failed. */
static VkCommandBuffer prepare(gpu_commands *list, const gpu_launch *launch) {
    INVARIANT(launch->push_bytes <= GPU_PUSH_BYTES && launch->push_bytes % 4 == 0);
    const gpu *device = list->device;
    VkPipeline pipeline;
    if (list->error.status ||
        !pipelines_find(device->pipelines, &launch->kernel, &pipeline, &list->error))
        return NULL;
    uint64_t so_far = last_piece(list)->cost;
    if (so_far && so_far + launch->cost > GPU_SUBMISSION_COST &&
        !(end_piece(list) && begin_piece(list)))
        return NULL;
    piece *current = last_piece(list);
    current->cost += launch->cost;
    if (pipeline != list->bound)
        device->vk.CmdBindPipeline(current->handle, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    if (launch->push_bytes)
        device->vk.CmdPushConstants(current->handle, pipelines_layout(device->pipelines),
                                    VK_SHADER_STAGE_COMPUTE_BIT, 0, (uint32_t)launch->push_bytes,
                                    launch->push);
    list->bound = pipeline;
    list->ordered = false;
    list->dispatches++;
    return current->handle;
}

void gpu_dispatch(gpu_commands *list, const gpu_launch *launch) {
    const uint32_t *groups = launch->groups;
    for (int i = 0; i < 3; i++) INVARIANT(groups[i] <= gpu_describe(list->device)->groups[i]);
    VkCommandBuffer handle = prepare(list, launch);
    if (handle)
        list->device->vk.CmdDispatch(handle, MAX(groups[0], 1), MAX(groups[1], 1),
                                     MAX(groups[2], 1));
}

void gpu_dispatch_indirect(gpu_commands *list, const gpu_launch *launch, const gpu_span *counts,
                           uint64_t offset) {
    VkCommandBuffer handle = prepare(list, launch);
    if (handle)
        list->device->vk.CmdDispatchIndirect(handle, counts->block->buffer,
                                             span_offset(counts, offset));
}

void gpu_copy(gpu_commands *list, const gpu_span *to, uint64_t to_offset, const gpu_span *from,
              uint64_t from_offset, uint64_t bytes) {
    INVARIANT(to_offset + bytes <= to->bytes && from_offset + bytes <= from->bytes);
    if (list->error.status || !bytes) return;
    const VkBufferCopy part = {span_offset(from, from_offset), span_offset(to, to_offset), bytes};
    full_barrier(list);
    list->device->vk.CmdCopyBuffer(last_piece(list)->handle, from->block->buffer, to->block->buffer,
                                   1, &part);
    full_barrier(list);
}

/* The barrier is only between shaders, so the driver need not flush its other caches. */
void gpu_barrier(gpu_commands *list) {
    if (list->error.status || list->ordered) return;
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_SHADER_WRITE_BIT,
                                     VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT |
                                         VK_ACCESS_INDIRECT_COMMAND_READ_BIT};
    list->device->vk.CmdPipelineBarrier(
        last_piece(list)->handle, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, 0, 1, &barrier,
        0, NULL, 0, NULL);
    list->ordered = true;
}

int gpu_dispatch_count(const gpu_commands *list) { return list->dispatches; }

typedef struct {
    gpu *device;
    VkCommandBuffer handles[SUBMISSION_PIECES];
    int count;
    uint64_t cost;
    int submitted, finished;
} submission;

static bool wait_for_oldest(submission *work, bough_error *error) {
    return device_wait(work->device, work->device->fences[work->finished++ % 2], error);
}

/* Up to two submissions are in flight, so the device is never idle, and each has its own
 * timeout. */
static bool submit(submission *work, bough_error *error) {
    gpu *device = work->device;
    if ((work->submitted - work->finished == 2 && !wait_for_oldest(work, error)) ||
        !device_submit(device, work->handles, work->count, device->fences[work->submitted % 2],
                       error))
        return false;
    work->submitted++;
    work->count = 0;
    work->cost = 0;
    return true;
}

static bool add_piece(submission *work, const piece *next, bough_error *error) {
    bool full = work->count == SUBMISSION_PIECES || work->cost + next->cost > GPU_SUBMISSION_COST;
    if (work->count && full && !submit(work, error)) return false;
    work->handles[work->count++] = next->handle;
    work->cost += next->cost;
    return true;
}

bool gpu_run(gpu *self, gpu_commands *const *lists, int count, bough_error *error) {
    submission work = {self};
    bool ok = true;
    pthread_mutex_lock(&self->run_lock);
    for (int i = 0; i < count; i++)
        for (size_t at = 0; ok && at < lists[i]->count; at++)
            ok = add_piece(&work, &lists[i]->pieces[at], error);
    ok = ok && submit(&work, error);
    /* Wait even after a failure, since the caller may go on to free what the submissions use. */
    bough_error later;
    while (work.finished < work.submitted) ok = wait_for_oldest(&work, ok ? error : &later) && ok;
    pthread_mutex_unlock(&self->run_lock);
    return ok;
}

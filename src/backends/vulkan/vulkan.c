#include "backends/vulkan/vulkan.h"

#include "backends/vulkan/attend.h"
#include "backends/vulkan/deltanet.h"
#include "backends/vulkan/encode.h"
#include "backends/vulkan/passes.h"
#include "backends/vulkan/record.h"
#include "base/memory.h"
#include "base/topology.h"

#include <stdio.h>

/* ---- Memory ---- */

static uint64_t scratch_bytes(const plan *model, int id) {
    switch (id) {
    case SCRATCH_ATTEND: return attend_scratch_bytes(model);
    case SCRATCH_ENTRIES: return delta_entries_bytes(model);
    default:
        return rows_bytes(model, id, id == BUFFER_LOGITS ? LOGITS_ROWS : MAX_BATCH_ROWS) +
               GPU_ALIGNMENT;
    }
}

memory_needs vulkan_needs(const plan *model) {
    memory_needs needs = {products_weight_bytes(model), products_scratch_bytes(model),
                          attend_page_bytes(model),
                          attend_ring_bytes(model) + delta_state_bytes(model), GPU_STAGING_BYTES};
    for (int id = 0; id < SCRATCHES; id++) needs.scratch += scratch_bytes(model, id);
    if (plan_is_encoder(model))
        needs.scratch += encode_job_bytes(model);
    else
        passes_add_needs(model, &needs);
    return needs;
}

/* ---- The back end's calls ---- */

static bool check(backend *base, bough_error *error) {
    return gpu_works(((gpu_executor *)base)->device, error) || FAIL_IN(error, "%s", base->device);
}

/* A call that fails halfway leaves sequences in an unknown state, so the device is marked as
 * failed. */
static bool give_up(backend *base, bough_error *error) {
    gpu_give_up(((gpu_executor *)base)->device, error);
    return check(base, error);
}

static bool reserve(backend *base, int pages, int states, bough_error *error) {
    gpu_executor *self = (gpu_executor *)base;
    if (!check(base, error)) return false;
    if (!device_pool_reserve(&self->pages, pages, error))
        return FAIL_IN(error, "%s: KV cache", base->device);
    return device_pool_reserve(&self->states, states, error) ||
           FAIL_IN(error, "%s: sequences' states", base->device);
}

static float *run(backend *base, const batch *work, bough_error *error) {
    gpu_executor *self = (gpu_executor *)base;
    bool ok = check(base, error) && (passes_run(self, work, error) || give_up(base, error));
    return ok ? (float *)self->rooms[ROOM_LOGITS].mapped : NULL;
}

static void commit(backend *base, const batch *work, int row) {
    (void)work;
    bough_error error;
    if (check(base, &error) && !passes_commit((gpu_executor *)base, row, &error))
        give_up(base, &error);
}

/* If a job runs out of memory, only that job fails, and not the device. */
static bool encode(backend *base, const encoder_piece *piece, bough_error *error) {
    return check(base, error) &&
           (encode_run((gpu_executor *)base, piece, error) || FAIL_IN(error, "%s", base->device));
}

static void carry(backend *base, device_pool *pool, int item, transfer *move) {
    bough_error error;
    if (!device_pool_transfer(pool, item, move, &error)) give_up(base, &error);
}

static void transfer_page(backend *base, int page, transfer *move) {
    carry(base, &((gpu_executor *)base)->pages, page, move);
}

static void transfer_state(backend *base, int state, transfer *move) {
    carry(base, &((gpu_executor *)base)->states, state, move);
}

static void discard_page(backend *base, int page) {
    device_pool_discard(&((gpu_executor *)base)->pages, page);
}

static void close_executor(backend *base) {
    gpu_executor *self = (gpu_executor *)base;
    record_forget_all(self);
    device_pool_close(&self->pages);
    device_pool_close(&self->states);
    for (int id = 0; id < ROOMS; id++) gpu_arena_free(&self->room_arenas[id]);
    gpu_arena_free(&self->arena);
    gpu_arena_free(&self->job.arena);
    if (self->weights) products_close(self->weights);
    if (!self->borrows_device) gpu_close(self->device);
    buffer_free(&self->tables.lists);
    free(self);
}

/* ---- Opening ---- */

static int tokens_of(const plan *model) {
    for (const step *next = model->steps; next < model->steps + model->step_count; next++)
        if (next->kind == STEP_EMBED && next->embed.table)
            return (int)model->weights[next->embed.table - 1].source->rows;
    return INT32_MAX;
}

static bool start(gpu_executor *self, const products *lender, bough_error *error) {
    const plan *model = self->model;
    if (!attend_check(model, error)) return false;
    memory_needs needs = vulkan_needs(model);
    self->base.weight_bytes = needs.weights;
    self->base.page_bytes = needs.page;
    self->base.state_bytes = needs.state;
    self->tokens = tokens_of(model);
    device_pool_open(&self->pages, self->device, needs.page);
    device_pool_open(&self->states, self->device, needs.state);
    self->arena = (gpu_arena){self->device, GPU_LOCAL};
    for (int id = 0; id < SCRATCHES; id++)
        if (!gpu_take(&self->arena, scratch_bytes(model, id), &self->scratch[id], error))
            return FAIL_IN(error, "scratch");
    self->weights = products_open(self->device, model, lender, self->base.threads, error);
    return self->weights != NULL;
}

static backend *open_beside(backend *base, const plan *model, bough_error *error);

static gpu_executor *new_executor(const plan *model, int threads, bough_error *error) {
    gpu_executor *self = NEW(gpu_executor, error);
    if (!self) return NULL;
    self->model = model;
    self->base = (backend){.device = self->name,
                           .threads = threads,
                           .reserve = reserve,
                           .run = run,
                           .commit = commit,
                           .encode = encode,
                           .open_beside = open_beside,
                           .transfer_page = transfer_page,
                           .transfer_state = transfer_state,
                           .discard_page = discard_page,
                           .check = check,
                           .close = close_executor};
    return self;
}

static backend *finish_opening(gpu_executor *self, const products *lender, bough_error *error) {
    if (self->device && start(self, lender, error)) return &self->base;
    error_prefix(error, "%s", self->name);
    close_executor(&self->base);
    return NULL;
}

static backend *open_beside(backend *base, const plan *model, bough_error *error) {
    const gpu_executor *host = (gpu_executor *)base;
    gpu_executor *self = new_executor(model, base->threads, error);
    if (!self) return NULL;
    memcpy(self->name, host->name, sizeof self->name);
    self->device = host->device;
    self->borrows_device = true;
    return finish_opening(self, host->weights, error);
}

backend *vulkan_open(const plan *model, const vulkan_options *options, bough_error *error) {
    gpu_executor *self =
        new_executor(model, options->threads > 0 ? options->threads : topology_threads(), error);
    if (!self) return NULL;
    snprintf(self->name, sizeof self->name, "vulkan:%d", options->device);
    self->device = gpu_open(options->device, options->cache_folder, error);
    return finish_opening(self, NULL, error);
}

#include "backends/cpu/cpu.h"

#include "backends/cpu/attention.h"
#include "backends/cpu/deltanet.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/encode.h"
#include "backends/cpu/moe.h"
#include "backends/cpu/operand.h"
#include "backends/cpu/project.h"
#include "backends/cpu/rotate.h"
#include "backends/cpu/rows.h"
#include "base/numbers.h"
#include "base/topology.h"
#include "plan/attention.h"

#include <limits.h>
#include <stdio.h>

static void place_rows(executor *cpu) {
    const batch *work = cpu->work;
    INVARIANT(work->row_count > 0 && work->row_count <= MAX_BATCH_ROWS);
    cpu->run_count = 0;
    for (int row = 0, first = 0; row < work->row_count; row++) {
        const batch_row *entry = &work->rows[row];
        if (entry->sequence != work->rows[first].sequence) first = row;
        INVARIANT(entry->sequence >= 0 && entry->sequence < work->sequence_count);
        INVARIANT(entry->parent == -1 || (entry->parent >= first && entry->parent < row));
        if (row == first) cpu->runs[cpu->run_count++] = (row_run){row_sequence(cpu, row), first};
        cpu->runs[cpu->run_count - 1].end = row + 1;
        int length = row_sequence(cpu, row)->length;
        row_place place = {length, length + row - first, INT_MAX};
        if (entry->parent >= 0) {
            place.position = cpu->places[entry->parent].position + 1;
            place.detour = cpu->places[entry->parent].detour;
        }
        if (place.slot != place.position) place.detour = MIN(place.detour, place.position);
        INVARIANT(place.detour == INT_MAX || !row_sequence(cpu, row)->settled);
        cpu->places[row] = place;
    }
    for (const row_run *run = cpu->runs; run < cpu->runs + cpu->run_count; run++)
        for (int row = run->first; row < run->end; row++)
            cpu->places[row].end = cpu->places[run->end - 1].slot + 1;
}

static void run_step(executor *cpu, const step *next) {
    switch (next->kind) {
    case STEP_EMBED:
    case STEP_ADD_NORMED:
    case STEP_COPY:
    case STEP_CONVOLVE: rows_run(cpu, next); break;
    case STEP_PROJECT:
    case STEP_GATED: project_run(cpu, &next->project, next->kind == STEP_GATED); break;
    case STEP_ATTEND:
        rotate_and_store(cpu, &next->attend, true);
        attention_run(cpu, &next->attend);
        break;
    case STEP_STORE: rotate_and_store(cpu, &next->attend, false); break;
    case STEP_DELTANET: deltanet_run(cpu, &next->deltanet); break;
    case STEP_MOE: moe_run(cpu, &next->moe); break;
    case STEP_SELECT: rows_select(cpu, next->selected); break;
    default: INVARIANT(!"an encoder's step");
    }
}

static bool is_skipped(const executor *cpu, const step *next) {
    return next->skipped >> cpu->work->kind & 1;
}

static void run_steps(executor *cpu) {
    const step *end = cpu->model->steps + cpu->model->step_count;
    for (const step *next = cpu->model->steps; next < end && cpu->rows > 0; next++) {
        if (is_skipped(cpu, next)) continue;
        cpu->current = next;
        bool may_pair = next->kind == STEP_PROJECT && next + 1 < end &&
                        next[1].kind == STEP_GATED && !is_skipped(cpu, next + 1);
        if (may_pair && project_run_together(cpu, &next->project, &next[1].project))
            next++;
        else
            run_step(cpu, next);
    }
    cpu->current = NULL;
}

const step *cpu_current_step(const backend *self) { return ((const executor *)self)->current; }

static float *run(backend *self, const batch *work, bough_error *error) {
    (void)error;
    executor *cpu = (executor *)self;
    cpu->work = work;
    cpu->rows = work->row_count;
    place_rows(cpu);
    rotate_prepare(cpu);
    rows_take_features(cpu);
    run_steps(cpu);
    return cpu->buffers[BUFFER_LOGITS];
}

static void commit(backend *self, const batch *work, int row) {
    executor *cpu = (executor *)self;
    cpu->work = work;
    const batch_sequence *sequence = row_sequence(cpu, row);
    if (sequence->settled) return;
    int path[MAX_BATCH_ROWS], count = path_to(cpu, row, path);
    /* Move the accepted path's KV to its final slots, root first: each row moves down, into a slot
     * that no later row of the path occupies. */
    for (int i = 0; i < count; i++) {
        row_place place = cpu->places[path[i]];
        if (place.slot != place.position)
            kv_move_slot(&cpu->kv, sequence, place.position, place.slot);
    }
    if (cpu->deltanet) deltanet_commit(cpu, path, count);
}

static bool reserve(backend *self, int pages, int states, bough_error *error) {
    executor *cpu = (executor *)self;
    return kv_reserve(&cpu->kv, pages, states, error) &&
           (!cpu->deltanet || deltanet_reserve(cpu->deltanet, states, error));
}

static void transfer_page(backend *self, int page, transfer *move) {
    const kv_memory *kv = &((executor *)self)->kv;
    transfer_part(move, kv->pages.data + (size_t)page * kv->page_bytes, kv->page_bytes);
}

static void transfer_state(backend *self, int state, transfer *move) {
    const executor *cpu = (executor *)self;
    transfer_part(move, cpu->kv.rings.data + (size_t)state * cpu->kv.ring_bytes,
                  cpu->kv.ring_bytes);
    if (cpu->deltanet) deltanet_transfer(cpu->deltanet, state, move);
}

static void discard_page(backend *self, int page) {
    const kv_memory *kv = &((executor *)self)->kv;
    region_discard(&kv->pages, (size_t)page * kv->page_bytes, kv->page_bytes);
}

static void close_executor(backend *self) {
    executor *cpu = (executor *)self;
    if (!cpu->host) pool_close(cpu->workers);
    tuner_close(cpu->base.tuner);
    attention_close(cpu->attention);
    deltanet_close(cpu->deltanet);
    moe_close(cpu->experts);
    weights_free(&cpu->weights);
    kv_close(&cpu->kv);
    region_close(&cpu->scratch);
    region_close(&cpu->job_memory);
    free(cpu);
}

/* Reserves scratch for MAX_BATCH_ROWS rows. With a NULL base it only adds up the sizes. */
static void *carve(uint8_t *base, size_t *used, size_t row_bytes) {
    size_t at = *used;
    *used += MAX_BATCH_ROWS * row_bytes;
    return base ? base + at : NULL;
}

static size_t carve_scratch(executor *cpu, uint8_t *base) {
    const plan *model = cpu->model;
    size_t used = 0;
    int widest = 0;
    for (int id = 0; id < BUFFER_COUNT; id++) {
        cpu->buffers[id] = carve(base, &used, (size_t)model->widths[id] * sizeof(float));
        if (id != BUFFER_LOGITS) widest = MAX(widest, model->widths[id]);
    }
    cpu->rotations = carve(base, &used, (size_t)plan_rotations_width(model) * sizeof(float));
    const expert_config *experts = &model->experts;
    int expert_columns = MAX(experts->width, model->widths[BUFFER_RESIDUAL]);
    for (input_kind kind = 0; kind < INPUT_KINDS; kind++) {
        size_t dense = operand_row_bytes(kind, widest);
        size_t routed = operand_row_bytes(kind, expert_columns) * (size_t)experts->used;
        cpu->operands[kind] = carve(base, &used, MAX(dense, routed));
    }
    return used;
}

/* Scratch is address space that takes memory only where passes reach it, so the logits count for
 * fewer rows than they have room for. */
memory_needs cpu_needs(const plan *model) {
    executor sizes = {.model = model};
    size_t unreached = (size_t)(MAX_BATCH_ROWS - USUAL_DRAFT_ROWS) *
                       (size_t)model->widths[BUFFER_LOGITS] * sizeof(float);
    memory_needs needs = {.weights = weights_bytes(model),
                          .scratch = carve_scratch(&sizes, NULL) - unreached};
    if (plan_is_encoder(model)) {
        needs.scratch += encode_memory_bytes(model);
        return needs;
    }
    kv_lay_out(&sizes.kv, model);
    needs.page = sizes.kv.page_bytes;
    needs.state = sizes.kv.ring_bytes;
    needs.scratch += ATTENTION_SPLIT_BYTES + moe_scratch_bytes(model);
    if (model->recurrent_layers) deltanet_add_needs(model, &needs);
    return needs;
}

static bool open_steps(executor *cpu, bough_error *error) {
    const plan *model = cpu->model;
    if (plan_is_encoder(model)) return encode_open(cpu, error);
    kv_lay_out(&cpu->kv, model);
    cpu->attention = attention_open(cpu, error);
    if (!cpu->attention) return false;
    if (model->recurrent_layers) {
        cpu->deltanet = deltanet_open(cpu, error);
        if (!cpu->deltanet) return false;
    }
    if (model->experts.count) cpu->experts = moe_open(model, error);
    return cpu->experts || !model->experts.count;
}

static bool start_executor(executor *cpu, const char *kernels, bough_error *error) {
    cpu->kernels = kernels_choose(kernels, error);
    if (!cpu->kernels) return false;
    snprintf(cpu->device, sizeof cpu->device, "cpu:%s", cpu->kernels->name);
    cpu->base.tuner = tuner_open(cpu->base.threads, error);
    if (!cpu->base.tuner || !open_steps(cpu, error) ||
        !region_open(&cpu->scratch, carve_scratch(cpu, NULL), plan_is_encoder(cpu->model), error))
        return false;
    carve_scratch(cpu, cpu->scratch.data);
    cpu->workers = cpu->host ? cpu->host->workers : pool_open(cpu->base.threads, error);
    return cpu->workers && weights_load(&cpu->weights, cpu->model, cpu->kernels, cpu->workers,
                                        cpu->base.threads, error);
}

static backend *open_beside(backend *self, const plan *drafter, bough_error *error);

static backend *open_executor(const plan *model, const executor *host, const char *kernels,
                              int threads, bough_error *error) {
    executor *cpu = NEW(executor, error);
    if (!cpu) return NULL;
    cpu->model = model;
    cpu->host = host;
    cpu->split_bytes = ATTENTION_SPLIT_BYTES;
    cpu->base = (backend){.device = cpu->device,
                          .threads = threads,
                          .reserve = reserve,
                          .run = run,
                          .commit = commit,
                          .encode = encode_piece,
                          .open_beside = open_beside,
                          .transfer_page = transfer_page,
                          .transfer_state = transfer_state,
                          .discard_page = discard_page,
                          .close = close_executor};
    if (!start_executor(cpu, kernels, error)) {
        close_executor(&cpu->base);
        return NULL;
    }
    if (host) weights_borrow(&cpu->weights, model, &host->weights);
    cpu->base.workers = cpu->workers;
    cpu->base.hidden_states = cpu->buffers[BUFFER_HIDDEN_STATES];
    const memory_needs needs = cpu_needs(model);
    cpu->base.weight_bytes = needs.weights;
    cpu->base.page_bytes = needs.page;
    cpu->base.state_bytes = needs.state;
    return &cpu->base;
}

static backend *open_beside(backend *self, const plan *drafter, bough_error *error) {
    const executor *host = (executor *)self;
    return open_executor(drafter, host, host->kernels->name, self->threads, error);
}

backend *cpu_open(const plan *model, const char *kernels, int threads, bough_error *error) {
    return open_executor(model, NULL, kernels, threads > 0 ? threads : topology_threads(), error);
}

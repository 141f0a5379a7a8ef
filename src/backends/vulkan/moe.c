#include "backends/vulkan/moe.h"

enum { SORT_THREADS = 128 };

static uint64_t part_bytes(const plan *model, int part) {
    const expert_config *experts = &model->experts;
    uint64_t picks = (uint64_t)MAX_BATCH_ROWS * (uint64_t)experts->used;
    const uint64_t words[EXPERT_PARTS] = {
        [EXPERT_PICKS] = 2 * (picks + 1),
        [EXPERT_TOTALS] = MAX_BATCH_ROWS,
        [EXPERT_TILES] = 5 * picks,
        [EXPERT_COUNTERS] = (uint64_t)experts->count,
        [EXPERT_INNER] = picks * (uint64_t)experts->width,
        [EXPERT_RESULTS] = picks * (uint64_t)model->widths[BUFFER_RESIDUAL],
    };
    return ROUND_UP(words[part] * sizeof(uint32_t), GPU_ALIGNMENT);
}

uint64_t device_experts_bytes(const plan *model) {
    uint64_t bytes = 0;
    for (int part = 0; part < EXPERT_PARTS; part++) bytes += part_bytes(model, part);
    return bytes;
}

bool device_experts_open(device_experts *self, const operands *inputs, gpu_arena *scratch,
                         bough_error *error) {
    const plan *model = inputs->weights->model;
    *self = (device_experts){scratch->device, inputs};
    for (int part = 0; model->experts.count && part < EXPERT_PARTS; part++) {
        gpu_span span;
        if (!gpu_take(scratch, part_bytes(model, part), &span, error)) return false;
        self->parts[part] = span.address;
    }
    return true;
}

static const plan *model_of(const device_experts *self) { return self->inputs->weights->model; }

static void record_routes(const device_experts *self, const frame *pass, const moe_step *moe) {
    static const int32_t RULES[] = {[ROUTE_SOFTMAX_OF_CHOSEN] = WEIGH_SOFTMAX_OF_CHOSEN,
                                    [ROUTE_SOFTMAX_OF_ALL] = WEIGH_SOFTMAX_OF_ALL,
                                    [ROUTE_SIGMOID] = WEIGH_SIGMOID};
    const expert_config *experts = &model_of(self)->experts;
    struct {
        gpu_address routes, selection_bias, picks, totals;
        int32_t count, used, rule;
    } push = {.routes = pass->buffers[BUFFER_ROUTES],
              .selection_bias = device_table(self->inputs->weights, moe->selection_bias),
              .picks = self->parts[EXPERT_PICKS],
              .totals = self->parts[EXPERT_TOTALS],
              .count = experts->count,
              .used = experts->used,
              .rule = RULES[moe->routing]};
    uint32_t subgroup = (uint32_t)gpu_describe(self->device)->about.subgroup_size;
    gpu_dispatch(pass->commands,
                 &(gpu_launch){{"route", {subgroup}}, &push, sizeof push, {(uint32_t)pass->rows}});
}

/* Returns the most tiles that the picks can need. */
static int record_slots(const device_experts *self, const frame *pass, int picks, int height) {
    int experts = model_of(self)->experts.count;
    int tiles = MIN(MIN(picks, experts + picks / height), experts * DIVIDE_UP(pass->rows, height));
    struct {
        gpu_address picks, tiles, counters;
        int32_t experts, pick_count, tile_count, height;
    } push = {self->parts[EXPERT_PICKS],
              self->parts[EXPERT_TILES],
              self->parts[EXPERT_COUNTERS],
              experts,
              picks,
              tiles,
              height};
    gpu_dispatch(pass->commands, &(gpu_launch){{"moe_sort", {SORT_THREADS}}, &push, sizeof push});
    return tiles;
}

static void record_sum(const device_experts *self, const frame *pass, const step *current) {
    const plan *model = model_of(self);
    shared_expert shared = current->moe.shared;
    struct {
        handover next;
        gpu_address residual, picks, totals, results, branch, shared_gate;
        int32_t columns, used;
        float scale;
    } push = {.next = operands_after(self->inputs, current),
              .residual = pass->buffers[BUFFER_RESIDUAL],
              .picks = self->parts[EXPERT_PICKS],
              .totals = self->parts[EXPERT_TOTALS],
              .results = self->parts[EXPERT_RESULTS],
              .branch = shared == SHARED_NONE ? 0 : pass->buffers[BUFFER_BRANCH],
              .shared_gate = shared == SHARED_GATED ? pass->buffers[BUFFER_SHARED_GATE] : 0,
              .columns = model->widths[BUFFER_RESIDUAL],
              .used = model->experts.used,
              .scale = scale_or_one(current->moe.scale)};
    gpu_dispatch(pass->commands,
                 &(gpu_launch){{"combine", {OPERAND_THREADS}},
                               &push,
                               sizeof push,
                               {operand_workgroups(push.columns), (uint32_t)pass->rows}});
}

void device_experts_record(const device_experts *self, const frame *pass, const step *current,
                           gpu_address finishes) {
    const expert_config *experts = &model_of(self)->experts;
    const device_weight *items = self->inputs->weights->items;
    int picks = pass->rows * experts->used;
    /* The tiled kernel is faster once the average expert has more rows than the other kernel takes
     * at a time. */
    bool tiled = multiply_in_tiles(self->device, pass->rows) &&
                 picks > experts->count * multiply_height(self->device, false);
    operands_prepare(self->inputs, pass, current);
    record_routes(self, pass, &current->moe);
    gpu_barrier(pass->commands);
    multiplication work = {
        2,
        {&items[current->moe.gate], &items[current->moe.up]},
        {self->parts[EXPERT_INNER], self->parts[EXPERT_INNER]},
        finishes,
        operand_of(self->inputs, BUFFER_RESIDUAL),
        .gated = true,
        .rows = picks,
        .tiled = tiled,
        .tiles = self->parts[EXPERT_TILES],
        .tile_count = record_slots(self, pass, picks, multiply_height(self->device, tiled)),
        .sharing = experts->used};
    gpu_barrier(pass->commands);
    multiply_record(self->device, pass->commands, &work);
    gpu_barrier(pass->commands);

    work.count = work.sharing = 1;
    work.gated = false;
    work.matrices[0] = &items[current->moe.down];
    work.outs[0] = self->parts[EXPERT_RESULTS];
    work.finishes += 2 * sizeof(finish);
    work.operand = operand_of(self->inputs, BUFFER_INNER);
    multiply_record(self->device, pass->commands, &work);
    gpu_barrier(pass->commands);
    record_sum(self, pass, current);
}

/* A pick is one row's use of one expert, and each gets a slot. Slots are sorted by expert, so that
 * an expert's weights are read once for all of its rows. */
#include "backends/cpu/moe.h"

#include "backends/cpu/norm.h"
#include "backends/cpu/operand.h"

#include <string.h>

enum {
    MAX_PICKS = MAX_BATCH_ROWS * MAX_USED_EXPERTS,
    SUMMED_PIECE = 1024, /* columns of a row whose experts are summed at a time */
    SMALL_PIECE = 128,   /* the same, when a row is divided among workers */
};

typedef struct {
    int expert, slot;
    float weight;
} pick;

typedef struct {
    int expert;
    row_tile slots;
} expert_tile;

struct experts_state {
    pick picks[MAX_PICKS]; /* [row][rank] */
    int slot_tiles[MAX_PICKS];
    expert_tile tiles[MAX_PICKS];
    int tile_count;
    int *next_slot; /* for each expert */
    region memory;
    float *inner, *results; /* [slot][width] and [slot][hidden], each padded to whole strips */
};

typedef struct {
    const executor *cpu;
    const moe_step *step;
    operand input;
    int strips; /* of one expert's matrix */
    int places; /* they are cut into ranges of this many, as in project.c */
} experts_job;

static pick *row_picks(const executor *cpu, int row) {
    return cpu->experts->picks + row * cpu->model->experts.used;
}

/* Top-k: keeps the best experts, best first. Until the picks are weighed, `weight` holds what they
 * are ranked by. */
static void choose_experts(const experts_job *job, const float *logits, pick *picks) {
    const expert_config *config = &job->cpu->model->experts;
    const float *bias = weight_vector(&job->cpu->weights, job->step->selection_bias);
    int used = config->used;
    for (int expert = 0; expert < config->count; expert++) {
        float score = bias ? sigmoid(logits[expert]) + bias[expert] : logits[expert];
        int rank = MIN(expert, used);
        for (; rank > 0 && score > picks[rank - 1].weight; rank--)
            if (rank < used) picks[rank] = picks[rank - 1];
        if (rank < used) picks[rank] = (pick){expert, 0, score};
    }
}

static void weigh_picks(const experts_job *job, const float *logits, pick *picks) {
    const expert_config *config = &job->cpu->model->experts;
    routing_rule rule = job->step->routing;
    float best = logits[picks[0].expert], total = 0;
    for (pick *chosen = picks; chosen < picks + config->used; chosen++) {
        float logit = logits[chosen->expert];
        chosen->weight = rule == ROUTE_SIGMOID ? sigmoid(logit) : expf(logit - best);
        total += chosen->weight;
    }
    if (rule == ROUTE_SIGMOID) total += 1e-20F;
    if (rule == ROUTE_SOFTMAX_OF_ALL) {
        total = 0;
        for (int expert = 0; expert < config->count; expert++) total += expf(logits[expert] - best);
    }
    for (pick *chosen = picks; chosen < picks + config->used; chosen++)
        chosen->weight = chosen->weight / total * scale_or_one(job->step->scale);
}

static void route_row(void *context, int row, int worker) {
    (void)worker;
    const experts_job *job = context;
    const float *logits = buffer_row(job->cpu, BUFFER_ROUTES, row);
    choose_experts(job, logits, row_picks(job->cpu, row));
    weigh_picks(job, logits, row_picks(job->cpu, row));
}

static void assign_slots(const executor *cpu) {
    experts_state *state = cpu->experts;
    const expert_config *config = &cpu->model->experts;
    int *next = state->next_slot, picks = cpu->rows * config->used;
    memset(next, 0, (size_t)config->count * sizeof *next);
    for (int i = 0; i < picks; i++) next[state->picks[i].expert]++;
    state->tile_count = 0;
    for (int expert = 0, slot = 0; expert < config->count; expert++) {
        int end = slot + next[expert];
        next[expert] = slot;
        for (; slot < end; slot = MIN(slot + TILE_ROWS, end))
            state->tiles[state->tile_count++] =
                (expert_tile){expert, {slot, MIN(TILE_ROWS, end - slot)}};
    }
    for (int i = 0; i < picks; i++) state->picks[i].slot = next[state->picks[i].expert]++;
    for (int tile = 0, slot = 0; tile < state->tile_count; tile++)
        for (int r = 0; r < state->tiles[tile].slots.rows; r++) state->slot_tiles[slot++] = tile;
}

static float *slot_values(float *values, int width, int slot) {
    return values + (size_t)slot * ROUND_UP((size_t)width, STRIP);
}

static tile_row slot_place(const experts_state *state, int slot) {
    row_tile slots = state->tiles[state->slot_tiles[slot]].slots;
    return (tile_row){slots, slot - slots.first};
}

/* A row is normed and quantised once, and copied to its other slots. */
static void write_inputs(void *context, int row, int worker) {
    (void)worker;
    const experts_job *job = context;
    const experts_state *state = job->cpu->experts;
    const pick *picks = row_picks(job->cpu, row);
    tile_row first = slot_place(state, picks[0].slot);
    operand_write(&job->input, first, buffer_row(job->cpu, BUFFER_RESIDUAL, row), job->step->norm);
    for (int rank = 1; rank < job->cpu->model->experts.used; rank++)
        operand_copy(&job->input, first, slot_place(state, picks[rank].slot));
}

static void write_inner(void *context, int index, int worker) {
    (void)worker;
    const experts_job *job = context;
    const experts_state *state = job->cpu->experts;
    row_tile slots = state->tiles[index].slots;
    for (int r = 0; r < slots.rows; r++)
        operand_write(&job->input, (tile_row){slots, r},
                      slot_values(state->inner, job->input.columns, slots.first + r), 0);
}

/* A task is one place in each range of one tile's expert. */
typedef struct {
    row_tile slots;
    int expert, place;
    float *out; /* for the tile's first slot */
    size_t stride;
} expert_task;

/* `values` is where the results will be kept. */
static expert_task begin_task(const experts_job *job, int index, float *values) {
    const expert_tile *tile = &job->cpu->experts->tiles[index / job->places];
    int place = index % job->places, width = job->strips * STRIP;
    float *out = slot_values(values, width, tile->slots.first);
    for (int strip = place; strip < job->strips; strip += job->places)
        prefetch_patch(out + strip * STRIP, (size_t)width, tile->slots.rows);
    return (expert_task){tile->slots, tile->expert, place, out, (size_t)width};
}

/* Multiplies the task's strips, each of every matrix in turn. */
static void multiply(const experts_job *job, expert_task task, const weight_id *matrices,
                     int matrix_count, patch *out) {
    matrix_strip strips[MAX_STREAMS] = {{0}};
    int count = 0;
    for (int strip = task.place; strip < job->strips; strip += job->places)
        for (int i = 0; i < matrix_count; i++)
            strips[count++] = (matrix_strip){matrices[i], task.expert * job->strips + strip};
    operand_multiply(&job->input, strips, count, task.slots, out);
}

static void add_bias(const experts_job *job, expert_task task, int strip, weight_id biases,
                     patch *out) {
    if (!biases) return;
    const weight_store *store = &job->cpu->weights;
    const cpu_weight *table = &store->items[biases];
    const float *own = weight_vector(store, biases) + task.expert;
    float bias[STRIP] = {0};
    for (int o = 0, first = strip * STRIP; o < MIN(STRIP, table->columns - first); o++)
        bias[o] = own[(size_t)(first + o) * (size_t)table->rows];
    finish_job add = finish_in_place(out, task.slots.rows);
    add.bias = bias;
    job->cpu->kernels->finish(&add);
}

static void keep(expert_task task, int strip, const patch *part) {
    for (int r = 0; r < task.slots.rows; r++)
        memcpy(task.out + r * task.stride + strip * STRIP, part->values[r], sizeof part->values[r]);
}

static void gated_patches(void *context, int index, int worker) {
    (void)worker;
    const experts_job *job = context;
    const moe_step *moe = job->step;
    expert_task task = begin_task(job, index, job->cpu->experts->inner);
    patch parts[MAX_STREAMS], *gate = parts;
    multiply(job, task, (weight_id[]){moe->gate, moe->up}, 2, parts);
    for (int strip = task.place; strip < job->strips; strip += job->places, gate += 2) {
        patch *up = gate + 1;
        add_bias(job, task, strip, moe->gate_bias, gate);
        add_bias(job, task, strip, moe->up_bias, up);
        job->cpu->kernels->join_gate(moe->gating, gate->values[0], up->values[0],
                                     task.slots.rows * STRIP);
        keep(task, strip, gate);
    }
}

static void down_patches(void *context, int index, int worker) {
    (void)worker;
    const experts_job *job = context;
    expert_task task = begin_task(job, index, job->cpu->experts->results);
    patch parts[MAX_STREAMS], *part = parts;
    multiply(job, task, &job->step->down, 1, parts);
    for (int strip = task.place; strip < job->strips; strip += job->places, part++) {
        add_bias(job, task, strip, job->step->down_bias, part);
        keep(task, strip, part);
    }
}

/* Runs a loop of `task`, which multiplies `matrices` matrices like this one for each tile. */
static void multiply_tiles(experts_job *job, weight_id matrix, int matrices, pool_task *task) {
    const executor *cpu = job->cpu;
    const cpu_weight *weights = &cpu->weights.items[matrix];
    int tiles = cpu->experts->tile_count, for_a_row = cpu->model->experts.used * matrices;
    size_t bytes = (size_t)(for_a_row * job->strips) * strip_bytes(weights->type, weights->columns);
    operand_begin(&job->input, (matmul_shape){weights->type, .routed = true, cpu->rows, bytes});
    int ranges = DIVIDE_UP(operand_knob(&job->input, KNOB_STREAMS), matrices);
    job->places = DIVIDE_UP(job->strips, ranges);
    pool_run(cpu->workers, tiles * job->places, task, job);
    /* Layers differ in how many experts their rows pick. Reading those sets the time of a few rows.
     */
    operand_end(&job->input, cpu->rows > TILE_ROWS ? 1 : tiles);
}

/* Starts the sum of a row's columns from `first` with the shared expert. */
static void start_sum(const experts_job *job, int row, int first, int count, float *sum) {
    shared_expert shared = job->step->shared;
    if (shared == SHARED_NONE) {
        memset(sum, 0, (size_t)count * sizeof *sum);
        return;
    }
    const float *branch = buffer_row(job->cpu, BUFFER_BRANCH, row) + first;
    float weight =
        shared == SHARED_GATED ? sigmoid(*buffer_row(job->cpu, BUFFER_SHARED_GATE, row)) : 1;
    for (int i = 0; i < count; i++) sum[i] = weight * branch[i];
}

static void combine(const experts_job *job, int row, int first, int most) {
    const executor *cpu = job->cpu;
    int hidden = cpu->model->widths[BUFFER_RESIDUAL], count = MIN(most, hidden - first);
    _Alignas(64) float sum[SUMMED_PIECE];
    start_sum(job, row, first, count, sum);
    for (int rank = 0; rank < cpu->model->experts.used; rank++) {
        pick chosen = row_picks(cpu, row)[rank];
        const float *result = slot_values(cpu->experts->results, hidden, chosen.slot) + first;
        for (int i = 0; i < count; i++) sum[i] += chosen.weight * result[i];
    }
    float *out = buffer_row(cpu, BUFFER_RESIDUAL, row) + first;
    for (int i = 0; i < count; i++) out[i] += sum[i];
}

static void combine_row(void *context, int row, int worker) {
    (void)worker;
    const experts_job *job = context;
    for (int first = 0; first < job->cpu->model->widths[BUFFER_RESIDUAL]; first += SUMMED_PIECE)
        combine(job, row, first, SUMMED_PIECE);
}

static void combine_piece(void *context, int index, int worker) {
    (void)worker;
    const experts_job *job = context;
    combine(job, index % job->cpu->rows, index / job->cpu->rows * SMALL_PIECE, SMALL_PIECE);
}

static bool rows_leave_workers_idle(const executor *cpu) {
    return has_many_threads(cpu) && 2 * cpu->rows <= cpu->base.threads;
}

void moe_run(executor *cpu, const moe_step *experts) {
    experts_job gated = {cpu, experts, {cpu}, weight_strips(&cpu->weights.items[experts->gate])};
    pool_run(cpu->workers, cpu->rows, route_row, &gated);
    assign_slots(cpu);
    int tiles = cpu->experts->tile_count;

    operand_expect(&gated.input, experts->gate);
    operand_expect(&gated.input, experts->up);
    pool_run(cpu->workers, cpu->rows, write_inputs, &gated);
    multiply_tiles(&gated, experts->gate, 2, gated_patches);

    experts_job down = {cpu, experts, {cpu}, weight_strips(&cpu->weights.items[experts->down])};
    operand_expect(&down.input, experts->down);
    pool_run(cpu->workers, tiles, write_inner, &down);
    multiply_tiles(&down, experts->down, 1, down_patches);
    int pieces = DIVIDE_UP(cpu->model->widths[BUFFER_RESIDUAL], SMALL_PIECE);
    if (rows_leave_workers_idle(cpu))
        pool_run(cpu->workers, cpu->rows * pieces, combine_piece, &down);
    else
        pool_run(cpu->workers, cpu->rows, combine_row, &down);
}

/* Room for `width` floats in each slot of the largest batch. */
static size_t slot_floats(const plan *model, int width) {
    return (size_t)MAX_BATCH_ROWS * (size_t)model->experts.used * ROUND_UP((size_t)width, STRIP);
}

size_t moe_scratch_bytes(const plan *model) {
    return (slot_floats(model, model->experts.width) +
            slot_floats(model, model->widths[BUFFER_RESIDUAL])) *
           sizeof(float);
}

experts_state *moe_open(const plan *model, bough_error *error) {
    experts_state *state = NEW(experts_state, error);
    if (!state) return NULL;
    state->next_slot = NEW_ARRAY(int, (size_t)model->experts.count, error);
    if (!state->next_slot || !region_open(&state->memory, moe_scratch_bytes(model), false, error)) {
        moe_close(state);
        return NULL;
    }
    state->inner = (float *)state->memory.data;
    state->results = state->inner + slot_floats(model, model->experts.width);
    return state;
}

void moe_close(experts_state *state) {
    if (!state) return;
    region_close(&state->memory);
    free(state->next_slot);
    free(state);
}

/* Each pick, one row's use of one expert, gets a seat. Seats are sorted by expert, so that an
 * expert's weights are read once for all of its rows. */
#include "backends/cpu/moe.h"

#include "backends/cpu/norm.h"
#include "backends/cpu/operand.h"

#include <string.h>

enum { MAX_PICKS = MAX_BATCH_ROWS * MAX_USED_EXPERTS };

typedef struct {
    int expert, seat;
    float weight;
} pick;

typedef struct {
    int expert;
    row_tile seats;
} expert_tile;

struct experts_state {
    pick picks[MAX_PICKS]; /* [row][rank] */
    int seat_tiles[MAX_PICKS];
    expert_tile tiles[MAX_PICKS];
    int tile_count;
    int *next_seat; /* for each expert */
    region memory;
    float *inner, *results; /* [seat][width], [seat][hidden], each as whole strips */
};

typedef struct {
    const executor *cpu;
    const experts_step *step;
    operand input;
    int strips; /* of one expert's matrix */
} experts_job;

static pick *row_picks(const executor *cpu, int row) {
    return cpu->experts->picks + row * cpu->model->experts.used;
}

/* Keeps the best routes in order, the lower expert first among equals. */
static void route_row(void *context, int row, int worker) {
    (void)worker;
    const executor *cpu = context;
    const float *routes = buffer_row(cpu, BUFFER_ROUTES, row);
    int used = cpu->model->experts.used;
    pick *picks = row_picks(cpu, row);
    for (int expert = 0; expert < cpu->model->experts.count; expert++) {
        int rank = MIN(expert, used);
        for (; rank > 0 && routes[expert] > picks[rank - 1].weight; rank--)
            if (rank < used) picks[rank] = picks[rank - 1];
        if (rank < used) picks[rank] = (pick){expert, 0, routes[expert]};
    }
    float best = picks[0].weight, sum = 0;
    for (int rank = 0; rank < used; rank++) {
        picks[rank].weight = expf(picks[rank].weight - best);
        sum += picks[rank].weight;
    }
    for (int rank = 0; rank < used; rank++) picks[rank].weight /= sum;
}

static void assign_seats(const executor *cpu) {
    experts_state *state = cpu->experts;
    const expert_config *config = &cpu->model->experts;
    int *next = state->next_seat, picks = cpu->rows * config->used;
    memset(next, 0, (size_t)config->count * sizeof *next);
    for (int i = 0; i < picks; i++) next[state->picks[i].expert]++;
    state->tile_count = 0;
    for (int expert = 0, seat = 0; expert < config->count; expert++) {
        int end = seat + next[expert];
        next[expert] = seat;
        for (; seat < end; seat = MIN(seat + TILE_ROWS, end))
            state->tiles[state->tile_count++] =
                (expert_tile){expert, {seat, MIN(TILE_ROWS, end - seat)}};
    }
    for (int i = 0; i < picks; i++) state->picks[i].seat = next[state->picks[i].expert]++;
    for (int tile = 0, seat = 0; tile < state->tile_count; tile++)
        for (int r = 0; r < state->tiles[tile].seats.rows; r++) state->seat_tiles[seat++] = tile;
}

static float *seat_values(float *values, int width, int seat) {
    return values + (size_t)seat * ROUND_UP((size_t)width, STRIP);
}

static tile_row seat_place(const experts_state *state, int seat) {
    row_tile seats = state->tiles[state->seat_tiles[seat]].seats;
    return (tile_row){seats, seat - seats.first};
}

/* A row is normed and quantised once, for all its seats. */
static void write_inputs(void *context, int row, int worker) {
    (void)worker;
    const experts_job *job = context;
    const experts_state *state = job->cpu->experts;
    const pick *picks = row_picks(job->cpu, row);
    tile_row first = seat_place(state, picks[0].seat);
    operand_write(&job->input, first, buffer_row(job->cpu, BUFFER_RESIDUAL, row), job->step->norm);
    for (int rank = 1; rank < job->cpu->model->experts.used; rank++)
        operand_copy(&job->input, first, seat_place(state, picks[rank].seat));
}

static void write_inner(void *context, int index, int worker) {
    (void)worker;
    const experts_job *job = context;
    const experts_state *state = job->cpu->experts;
    row_tile seats = state->tiles[index].seats;
    for (int r = 0; r < seats.rows; r++)
        operand_write(&job->input, (tile_row){seats, r},
                      seat_values(state->inner, job->input.columns, seats.first + r), 0);
}

/* A task is one strip of one tile's expert. */
typedef struct {
    row_tile seats;
    int strip;  /* counted through all the experts */
    float *out; /* for the first seat */
    size_t stride;
} expert_task;

/* `values` is where the results will be kept. */
static expert_task begin_task(const experts_job *job, int index, float *values) {
    const expert_tile *tile = &job->cpu->experts->tiles[index / job->strips];
    int strip = index % job->strips, width = job->strips * STRIP;
    float *out = seat_values(values, width, tile->seats.first) + strip * STRIP;
    prefetch_patch(out, (size_t)width, tile->seats.rows);
    return (expert_task){tile->seats, tile->expert * job->strips + strip, out, (size_t)width};
}

static void keep(expert_task task, const patch *part) {
    for (int r = 0; r < task.seats.rows; r++)
        memcpy(task.out + r * task.stride, part->values[r], sizeof part->values[r]);
}

static void gated_patch(void *context, int index, int worker) {
    (void)worker;
    const experts_job *job = context;
    expert_task task = begin_task(job, index, job->cpu->experts->inner);
    patch gate, up;
    operand_multiply(&job->input, job->step->gate, task.strip, task.seats, &gate);
    operand_multiply(&job->input, job->step->up, task.strip, task.seats, &up);
    job->cpu->kernels->swiglu(gate.values[0], up.values[0], task.seats.rows * STRIP);
    keep(task, &gate);
}

static void down_patch(void *context, int index, int worker) {
    (void)worker;
    const experts_job *job = context;
    expert_task task = begin_task(job, index, job->cpu->experts->results);
    patch part;
    operand_multiply(&job->input, job->step->down, task.strip, task.seats, &part);
    keep(task, &part);
}

static void combine_row(void *context, int row, int worker) {
    (void)worker;
    const executor *cpu = context;
    int hidden = cpu->model->widths[BUFFER_RESIDUAL];
    float *sum = buffer_row(cpu, BUFFER_BRANCH, row), *out = buffer_row(cpu, BUFFER_RESIDUAL, row);
    float shared = sigmoid(*buffer_row(cpu, BUFFER_SHARED_GATE, row));
    for (int i = 0; i < hidden; i++) sum[i] *= shared;
    for (int rank = 0; rank < cpu->model->experts.used; rank++) {
        pick chosen = row_picks(cpu, row)[rank];
        const float *result = seat_values(cpu->experts->results, hidden, chosen.seat);
        for (int i = 0; i < hidden; i++) sum[i] += chosen.weight * result[i];
    }
    for (int i = 0; i < hidden; i++) out[i] += sum[i];
}

void experts_run(executor *cpu, const experts_step *experts) {
    pool_run(cpu->workers, cpu->rows, route_row, cpu);
    assign_seats(cpu);
    int tiles = cpu->experts->tile_count;

    experts_job gated = {cpu, experts, {cpu}, weight_strips(&cpu->weights.items[experts->gate])};
    operand_expect(&gated.input, experts->gate);
    operand_expect(&gated.input, experts->up);
    pool_run(cpu->workers, cpu->rows, write_inputs, &gated);
    pool_run(cpu->workers, tiles * gated.strips, gated_patch, &gated);

    experts_job down = {cpu, experts, {cpu}, weight_strips(&cpu->weights.items[experts->down])};
    operand_expect(&down.input, experts->down);
    pool_run(cpu->workers, tiles, write_inner, &down);
    pool_run(cpu->workers, tiles * down.strips, down_patch, &down);
    pool_run(cpu->workers, cpu->rows, combine_row, cpu);
}

experts_state *experts_open(const plan *model, bough_error *error) {
    experts_state *state = NEW(experts_state, error);
    if (!state) return NULL;
    size_t seats = (size_t)MAX_BATCH_ROWS * (size_t)model->experts.used;
    size_t inner = seats * ROUND_UP((size_t)model->experts.width, STRIP);
    size_t results = seats * ROUND_UP((size_t)model->widths[BUFFER_RESIDUAL], STRIP);
    state->next_seat = NEW_ARRAY(int, (size_t)model->experts.count, error);
    if (!state->next_seat ||
        !region_open(&state->memory, (inner + results) * sizeof(float), false, error)) {
        experts_close(state);
        return NULL;
    }
    state->inner = (float *)state->memory.data;
    state->results = state->inner + inner;
    return state;
}

void experts_close(experts_state *state) {
    if (!state) return;
    region_close(&state->memory);
    free(state->next_seat);
    free(state);
}

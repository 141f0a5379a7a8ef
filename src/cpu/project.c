#include "cpu/project.h"

#include "base/numbers.h"
#include "cpu/norm.h"

#include <string.h>

enum { PREFETCH_BYTES = 8192 };

typedef struct {
    const executor *cpu;
    const project_step *projection;
    int columns, tiles;
    bool needs[INPUT_KINDS];
    int strips[MAX_PRODUCTS];
} project_job;

/* Rows are cut into tiles of nearly equal size. */
static int tile_start(const project_job *job, int tile) {
    return job->cpu->rows * tile / job->tiles;
}

static input_group *tile_groups(const project_job *job, input_kind kind, int first_row) {
    return job->cpu->quantised[kind] + (size_t)first_row * (size_t)(job->columns / GROUP);
}

/* Norms one row and writes it in each form that a product needs. */
static void prepare_row(const project_job *job, int first_row, int tile_rows, int row) {
    const executor *cpu = job->cpu;
    const float *in = buffer_row(cpu, job->projection->in, row);
    const float *norm = weight_vector(&cpu->weights, job->projection->norm);
    /* A row that is only passing through uses its tile's first place, which stays in cache. */
    int place = job->needs[INPUT_FLOAT] ? row : first_row;
    float *floats = cpu->float_inputs + (size_t)place * input_stride(job->columns);
    if (norm) {
        rms_norm(in, norm, job->columns, cpu->model->norm_epsilon, floats);
        in = floats;
    } else if (job->needs[INPUT_FLOAT]) {
        memcpy(floats, in, (size_t)job->columns * sizeof *in);
    }
    for (input_kind kind = INPUT_NARROW; kind < INPUT_KINDS; kind++)
        if (job->needs[kind])
            cpu->kernels->quantise(in, job->columns, kind,
                                   tile_groups(job, kind, first_row) + (row - first_row),
                                   (size_t)tile_rows);
}

/* A tile's rows are interleaved in memory, so one worker writes them all. */
static void prepare_tile(void *context, int tile, int worker) {
    (void)worker;
    const project_job *job = context;
    int first = tile_start(job, tile), end = tile_start(job, tile + 1);
    for (int row = first; row < end; row++) prepare_row(job, first, end - first, row);
}

/* One task's results: a strip of outputs for a tile of rows. */
typedef struct {
    int strip, first_row, rows;
    _Alignas(64) float values[TILE_ROWS][STRIP];
} patch;

static void place_patch(const project_job *job, int index, patch *out) {
    int tile = index % job->tiles;
    out->strip = index / job->tiles;
    out->first_row = tile_start(job, tile);
    out->rows = tile_start(job, tile + 1) - out->first_row;
}

/* How many of the patch's outputs exist: a matrix's last strip may be short. */
static int patch_outputs(const executor *cpu, const product *target, const patch *part) {
    return MIN(STRIP, cpu->weights.items[target->matrix].rows - part->strip * STRIP);
}

static void multiply(const project_job *job, const product *factor, patch *out) {
    const executor *cpu = job->cpu;
    const cpu_weight *matrix = &cpu->weights.items[factor->matrix];
    input_kind kind = input_kind_for(matrix->type);
    strip_job work = {weight_strip(matrix, out->strip),
                      job->columns,
                      out->rows,
                      .input_stride = input_stride(job->columns),
                      .out = out->values[0],
                      .out_stride = STRIP,
                      .ahead = PREFETCH_BYTES};
    if (kind == INPUT_FLOAT)
        work.input = cpu->float_inputs + (size_t)out->first_row * work.input_stride;
    else
        work.input = tile_groups(job, kind, out->first_row);
    cpu->kernels->product[matrix->type](&work);

    const float *bias = weight_vector(&cpu->weights, factor->bias);
    int outputs = patch_outputs(cpu, factor, out);
    for (int r = 0; bias && r < out->rows; r++)
        for (int o = 0; o < outputs; o++) out->values[r][o] += bias[out->strip * STRIP + o];
}

static void deliver(const executor *cpu, const product *target, const patch *part) {
    int outputs = patch_outputs(cpu, target, part);
    for (int r = 0; r < part->rows; r++) {
        float *out = buffer_row(cpu, target->out, part->first_row + r) + part->strip * STRIP;
        if (target->accumulate)
            for (int o = 0; o < outputs; o++) out[o] += part->values[r][o];
        else
            memcpy(out, part->values[r], (size_t)outputs * sizeof *out);
    }
}

static void project_patch(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    patch part;
    place_patch(job, index, &part);
    const product *target = job->projection->products;
    for (const int *strips = job->strips; part.strip >= *strips; strips++, target++)
        part.strip -= *strips;
    multiply(job, target, &part);
    deliver(job->cpu, target, &part);
}

static void gated_patch(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    const product *products = job->projection->products;
    patch gate, up;
    place_patch(job, index, &gate);
    place_patch(job, index, &up);
    multiply(job, &products[0], &gate);
    multiply(job, &products[1], &up);
    job->cpu->kernels->swiglu(gate.values[0], up.values[0], gate.rows * STRIP);
    deliver(job->cpu, &products[0], &gate);
}

void project_run(executor *cpu, const project_step *projection, bool gated) {
    project_job job = {cpu, projection, cpu->model->widths[projection->in],
                       DIVIDE_UP(cpu->rows, TILE_ROWS)};
    int strips = 0;
    for (int i = 0; i < projection->count; i++) {
        const cpu_weight *matrix = &cpu->weights.items[projection->products[i].matrix];
        job.needs[input_kind_for(matrix->type)] = true;
        job.strips[i] = DIVIDE_UP(matrix->rows, STRIP);
        strips += job.strips[i];
    }
    pool_run(cpu->workers, job.tiles, prepare_tile, &job);
    if (gated)
        pool_run(cpu->workers, job.strips[0] * job.tiles, gated_patch, &job);
    else
        pool_run(cpu->workers, strips * job.tiles, project_patch, &job);
}

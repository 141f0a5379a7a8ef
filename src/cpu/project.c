#include "cpu/project.h"

#include "cpu/operand.h"

#include <math.h>
#include <string.h>

/* A task is one strip for one tile of rows; tiles vary fastest, while the strip is in cache. */
typedef struct {
    const executor *cpu;
    const project_step *projection;
    operand input;
    int tiles;
    int strips[MAX_PRODUCTS];
} project_job;

/* Rows are cut into tiles of nearly equal size. */
static row_tile tile_at(const project_job *job, int index) {
    int first = job->cpu->rows * index / job->tiles;
    return (row_tile){first, job->cpu->rows * (index + 1) / job->tiles - first};
}

static void write_tile(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    row_tile tile = tile_at(job, index);
    for (int r = 0; r < tile.rows; r++)
        operand_write(&job->input, tile, r,
                      buffer_row(job->cpu, job->projection->in, tile.first + r),
                      job->projection->norm);
}

/* How many of a strip's outputs exist: a matrix's last strip may be short. */
static int strip_outputs(const executor *cpu, const product *target, int strip) {
    return MIN(STRIP, cpu->weights.items[target->matrix].rows - strip * STRIP);
}

static void multiply(const project_job *job, const product *factor, int strip, row_tile tile,
                     patch *out) {
    operand_multiply(&job->input, factor->matrix, strip, tile, out);
    const float *bias = weight_vector(&job->cpu->weights, factor->bias);
    int outputs = strip_outputs(job->cpu, factor, strip);
    for (int r = 0; bias && r < tile.rows; r++)
        for (int o = 0; o < outputs; o++) out->values[r][o] += bias[strip * STRIP + o];
}

static void deliver(const executor *cpu, const product *target, int strip, row_tile tile,
                    const patch *part) {
    int outputs = strip_outputs(cpu, target, strip);
    for (int r = 0; r < tile.rows; r++) {
        const float *values = part->values[r];
        float *out = buffer_row(cpu, target->out, tile.first + r) + strip * STRIP;
        if (target->accumulate)
            for (int o = 0; o < outputs; o++) out[o] += values[o];
        else if (target->cap != 0)
            for (int o = 0; o < outputs; o++)
                out[o] = target->cap * tanhf(values[o] * target->scale / target->cap);
        else if (target->scale != 0)
            for (int o = 0; o < outputs; o++) out[o] = values[o] * target->scale;
        else
            memcpy(out, values, (size_t)outputs * sizeof *out);
    }
}

static void project_patch(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    row_tile tile = tile_at(job, index % job->tiles);
    int strip = index / job->tiles, which = 0;
    while (strip >= job->strips[which]) strip -= job->strips[which++];
    patch part;
    multiply(job, &job->projection->products[which], strip, tile, &part);
    deliver(job->cpu, &job->projection->products[which], strip, tile, &part);
}

static void gated_patch(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    const product *products = job->projection->products;
    row_tile tile = tile_at(job, index % job->tiles);
    int strip = index / job->tiles;
    patch gate, up;
    multiply(job, &products[0], strip, tile, &gate);
    multiply(job, &products[1], strip, tile, &up);
    job->cpu->kernels->swiglu(gate.values[0], up.values[0], tile.rows * STRIP);
    deliver(job->cpu, &products[0], strip, tile, &gate);
}

void project_run(executor *cpu, const project_step *projection, bool gated) {
    project_job job = {cpu, projection, {cpu}, DIVIDE_UP(cpu->rows, TILE_ROWS)};
    int strips = 0;
    for (int i = 0; i < projection->count; i++) {
        weight_id matrix = projection->products[i].matrix;
        operand_expect(&job.input, matrix);
        job.strips[i] = weight_strips(&cpu->weights.items[matrix]);
        strips += job.strips[i];
    }
    pool_run(cpu->workers, job.tiles, write_tile, &job);
    if (gated)
        pool_run(cpu->workers, job.strips[0] * job.tiles, gated_patch, &job);
    else
        pool_run(cpu->workers, strips * job.tiles, project_patch, &job);
}

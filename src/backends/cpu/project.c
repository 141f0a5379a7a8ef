#include "backends/cpu/project.h"

#include "backends/cpu/operand.h"

#include <math.h>
#include <string.h>

enum {
    BAND = 8, /* strips that stay in cache while every tile of rows is multiplied by them */
    PART_VALUES = 4096, /* fewer inputs than this are not worth handing to another worker */
};

/* A task is one strip for one tile of rows. */
typedef struct {
    const executor *cpu;
    const project_step *projection;
    operand input;
    int tiles, parts; /* a tile's input is written in this many parts */
    int strips[MAX_PRODUCTS], all_strips;
} project_job;

/* Rows are cut into tiles of nearly equal size. */
static row_tile tile_at(const project_job *job, int index) {
    int first = job->cpu->rows * index / job->tiles;
    return (row_tile){first, job->cpu->rows * (index + 1) / job->tiles - first};
}

static row_tile task_place(const project_job *job, int index, int *strip) {
    *strip = index;
    if (job->tiles == 1) return (row_tile){0, job->cpu->rows};
    int first = index / (BAND * job->tiles) * BAND, width = MIN(BAND, job->all_strips - first);
    int within = index - first * job->tiles;
    *strip = first + within % width;
    return tile_at(job, within / width);
}

static void write_part(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    row_tile tile = tile_at(job, index / job->parts);
    for (int r = 0; r < tile.rows; r++)
        operand_write_part(&job->input, (tile_row){tile, r},
                           buffer_row(job->cpu, job->projection->in, tile.first + r),
                           job->projection->norm, index % job->parts, job->parts);
}

/* In a careful job (see plan/encoder.h), a tile's quantisation errors are stored as extra rows,
 * after all the real ones. */
static row_tile rest_of(const project_job *job, row_tile tile) {
    return (row_tile){job->cpu->rows + tile.first, tile.rows};
}

static void write_rest(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    row_tile tile = tile_at(job, index);
    for (int r = 0; r < tile.rows; r++)
        operand_write_rest(&job->input, (tile_row){tile, r}, (tile_row){rest_of(job, tile), r},
                           buffer_row(job->cpu, job->projection->in, tile.first + r));
}

static void multiply(const project_job *job, weight_id matrix, int strip, row_tile tile,
                     patch *sums) {
    operand_multiply(&job->input, matrix, strip, tile, sums);
    if (!job->cpu->careful || type_is_float(job->cpu->weights.items[matrix].type)) return;
    patch rest;
    operand_multiply(&job->input, matrix, strip, rest_of(job, tile), &rest);
    finish_job add = finish_in_place(sums, tile.rows);
    add.sums = rest.values[0];
    add.accumulate = true;
    job->cpu->kernels->finish(&add);
}

/* How many of a strip's outputs exist: a matrix's last strip may be short. */
static int strip_outputs(const executor *cpu, const product *target, int strip) {
    return MIN(STRIP, cpu->weights.items[target->matrix].rows - strip * STRIP);
}

static void prefetch_target(const executor *cpu, const product *target, int strip, row_tile tile) {
    prefetch_patch(buffer_row(cpu, target->out, tile.first) + strip * STRIP,
                   (size_t)cpu->model->widths[target->out], tile.rows);
}

static void deliver(const executor *cpu, const product *target, int strip, row_tile tile,
                    const patch *part) {
    int outputs = strip_outputs(cpu, target, strip);
    for (int r = 0; r < tile.rows; r++) {
        const float *values = part->values[r];
        float *out = buffer_row(cpu, target->out, tile.first + r) + strip * STRIP;
        if (target->accumulate)
            for (int o = 0; o < outputs; o++) out[o] += values[o];
        else if (outputs == STRIP) /* a memcpy of constant size is inlined */
            memcpy(out, values, sizeof part->values[r]);
        else
            memcpy(out, values, (size_t)outputs * sizeof *out);
    }
}

/* A product's bias, activation and scale. A bias is padded to whole strips. */
static finish_job finish_of(const executor *cpu, const product *target, int strip, row_tile tile,
                            patch *part) {
    const float *bias = weight_vector(&cpu->weights, target->bias);
    finish_job job = finish_in_place(part, tile.rows);
    job.bias = bias ? bias + strip * STRIP : NULL;
    job.activate = target->activate;
    job.scale = scale_or_one(target->scale);
    return job;
}

/* Turns a patch of sums into the product's results. */
static void finish_patch(const executor *cpu, const product *target, int strip, row_tile tile,
                         patch *part) {
    finish_job job = finish_of(cpu, target, strip, tile, part);
    if (job.bias || job.activate != ACTIVATE_NONE || job.scale != 1) cpu->kernels->finish(&job);
    float cap = target->cap;
    if (cap == 0) return;
    int outputs = strip_outputs(cpu, target, strip);
    for (int r = 0; r < tile.rows; r++)
        for (int o = 0; o < outputs; o++)
            part->values[r][o] = cap * tanhf(part->values[r][o] / cap);
}

/* finish_patch and deliver in one pass, for a whole strip with no cap. */
static void finish_into_target(const executor *cpu, const product *target, int strip, row_tile tile,
                               patch *part) {
    finish_job job = finish_of(cpu, target, strip, tile, part);
    job.accumulate = target->accumulate;
    job.out = buffer_row(cpu, target->out, tile.first) + strip * STRIP;
    job.out_stride = (size_t)cpu->model->widths[target->out];
    cpu->kernels->finish(&job);
}

static void project_patch(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    int strip, which = 0;
    row_tile tile = task_place(job, index, &strip);
    while (strip >= job->strips[which]) strip -= job->strips[which++];
    const product *target = &job->projection->products[which];
    prefetch_target(job->cpu, target, strip, tile);
    patch part;
    multiply(job, target->matrix, strip, tile, &part);
    if (strip_outputs(job->cpu, target, strip) == STRIP && target->cap == 0) {
        finish_into_target(job->cpu, target, strip, tile, &part);
    } else {
        finish_patch(job->cpu, target, strip, tile, &part);
        deliver(job->cpu, target, strip, tile, &part);
    }
}

static void gated_patch(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    const product *products = job->projection->products;
    int strip;
    row_tile tile = task_place(job, index, &strip);
    prefetch_target(job->cpu, &products[0], strip, tile);
    patch pair[2];
    for (int i = 0; i < 2; i++) {
        multiply(job, products[i].matrix, strip, tile, &pair[i]);
        finish_patch(job->cpu, &products[i], strip, tile, &pair[i]);
    }
    job->cpu->kernels->join_gate(job->projection->gating, pair[0].values[0], pair[1].values[0],
                                 tile.rows * STRIP);
    deliver(job->cpu, &products[0], strip, tile, &pair[0]);
}

void project_run(executor *cpu, const project_step *projection, bool gated) {
    const product *products = projection->products;
    INVARIANT(!gated || !(products[0].accumulate || products[1].accumulate));
    INVARIANT(!cpu->careful || !projection->norm); /* write_rest applies no norm */
    project_job job = {cpu, projection, {cpu}, DIVIDE_UP(cpu->rows, TILE_ROWS)};
    for (int i = 0; i < projection->count; i++) {
        weight_id matrix = products[i].matrix;
        operand_expect(&job.input, matrix);
        job.strips[i] = weight_strips(&cpu->weights.items[matrix]);
        if (i == 0 || !gated) job.all_strips += job.strips[i];
    }
    int worth = cpu->rows * job.input.columns / PART_VALUES;
    job.parts = MAX(1, MIN(MIN(cpu->base.threads, worth) / job.tiles, job.input.columns / WIDE));
    pool_run(cpu->workers, job.tiles * job.parts, write_part, &job);
    if (cpu->careful) pool_run(cpu->workers, job.tiles, write_rest, &job);
    pool_run(cpu->workers, job.all_strips * job.tiles, gated ? gated_patch : project_patch, &job);
}

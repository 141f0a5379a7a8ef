#include "backends/cpu/project.h"

#include "backends/cpu/operand.h"

#include <math.h>
#include <string.h>

/* Fewer inputs than this are not worth handing to another worker. */
enum { PART_VALUES = 4096 };

/* The strips of all products are numbered through, and cut into `ranges` equal ranges. A task takes
 * the strip at one place in each range, for one tile of rows, so a worker that runs its tasks in
 * order reads each range as one long stream. In a gated step, a strip stands for the gate's and
 * up's. */
typedef struct {
    const executor *cpu;
    const project_step *projection;
    operand input;
    int tiles, parts; /* a tile's input is written in this many parts */
    int strips[MAX_PRODUCTS], all_strips;
    int ranges, places;
} project_job;

/* Rows are cut into tiles of nearly equal size. */
static row_tile tile_at(const project_job *job, int index) {
    int first = job->cpu->rows * index / job->tiles;
    return (row_tile){first, job->cpu->rows * (index + 1) / job->tiles - first};
}

/* Tasks go through a band of places for every tile in turn, while its strips stay in cache. */
static row_tile task_place(const project_job *job, int index, int *place) {
    *place = index;
    if (job->tiles == 1) return (row_tile){0, job->cpu->rows};
    int band = DIVIDE_UP(operand_knob(&job->input, KNOB_BAND), job->ranges);
    int first = index / (band * job->tiles) * band, width = MIN(band, job->places - first);
    int within = index - first * job->tiles;
    *place = first + within % width;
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

static void multiply(const project_job *job, const matrix_strip *strips, int count, row_tile tile,
                     patch *sums) {
    operand_multiply(&job->input, strips, count, tile, sums);
    for (int i = 0; job->cpu->careful && i < count; i++) {
        if (type_is_float(job->cpu->weights.items[strips[i].matrix].type)) continue;
        patch rest;
        operand_multiply(&job->input, &strips[i], 1, rest_of(job, tile), &rest);
        finish_job add = finish_in_place(&sums[i], tile.rows);
        add.sums = rest.values[0];
        add.accumulate = true;
        job->cpu->kernels->finish(&add);
    }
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

static void project_patches(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    int place, count = 0;
    row_tile tile = task_place(job, index, &place);
    const product *targets[MAX_STREAMS];
    matrix_strip strips[MAX_STREAMS] = {{0}};
    for (int at = place; at < job->all_strips; at += job->places, count++) {
        int strip = at, which = 0;
        while (strip >= job->strips[which]) strip -= job->strips[which++];
        targets[count] = &job->projection->products[which];
        strips[count] = (matrix_strip){targets[count]->matrix, strip};
        prefetch_target(job->cpu, targets[count], strip, tile);
    }
    patch parts[MAX_STREAMS];
    multiply(job, strips, count, tile, parts);
    for (int i = 0; i < count; i++) {
        int strip = strips[i].strip;
        if (strip_outputs(job->cpu, targets[i], strip) == STRIP && targets[i]->cap == 0) {
            finish_into_target(job->cpu, targets[i], strip, tile, &parts[i]);
        } else {
            finish_patch(job->cpu, targets[i], strip, tile, &parts[i]);
            deliver(job->cpu, targets[i], strip, tile, &parts[i]);
        }
    }
}

static void gated_patches(void *context, int index, int worker) {
    (void)worker;
    const project_job *job = context;
    const product *gate = &job->projection->products[0], *up = gate + 1;
    int place, count = 0;
    row_tile tile = task_place(job, index, &place);
    matrix_strip strips[MAX_STREAMS] = {{0}};
    for (int strip = place; strip < job->all_strips; strip += job->places) {
        strips[count++] = (matrix_strip){gate->matrix, strip};
        strips[count++] = (matrix_strip){up->matrix, strip};
        prefetch_target(job->cpu, gate, strip, tile);
    }
    patch parts[MAX_STREAMS];
    multiply(job, strips, count, tile, parts);
    for (int i = 0; i + 1 < count; i += 2) {
        finish_patch(job->cpu, gate, strips[i].strip, tile, &parts[i]);
        finish_patch(job->cpu, up, strips[i].strip, tile, &parts[i + 1]);
        job->cpu->kernels->join_gate(job->projection->gating, parts[i].values[0],
                                     parts[i + 1].values[0], tile.rows * STRIP);
        deliver(job->cpu, gate, strips[i].strip, tile, &parts[i]);
    }
}

/* Many threads would all wait for a few large parts, so they get a block of columns each. */
static int input_parts(const project_job *job) {
    int columns = job->input.columns, worth = job->cpu->rows * columns / PART_VALUES;
    if (worth && has_many_threads(job->cpu)) worth = job->cpu->base.threads;
    return MAX(1, MIN(MIN(job->cpu->base.threads, worth) / job->tiles, columns / WIDE));
}

/* Counts a step's strips, and adds its matrices to `input` and `shape`. */
static void add_matrices(project_job *job, bool gated, operand *input, matmul_shape *shape) {
    const product *products = job->projection->products;
    INVARIANT(!gated || !(products[0].accumulate || products[1].accumulate));
    for (int i = 0; i < job->projection->count; i++) {
        const cpu_weight *weights = &job->cpu->weights.items[products[i].matrix];
        operand_expect(input, products[i].matrix);
        job->strips[i] = weight_strips(weights);
        if (i == 0 || !gated) job->all_strips += job->strips[i];
        shape->bytes += (uint64_t)job->strips[i] * strip_bytes(weights->type, weights->columns);
    }
}

static matmul_shape empty_shape(const executor *cpu, const project_step *projection) {
    return (matmul_shape){cpu->weights.items[projection->products[0].matrix].type,
                          .rows = cpu->rows};
}

void project_run(executor *cpu, const project_step *projection, bool gated) {
    INVARIANT(!cpu->careful || !projection->norm); /* write_rest applies no norm */
    project_job job = {cpu, projection, {cpu}};
    matmul_shape shape = empty_shape(cpu, projection);
    add_matrices(&job, gated, &job.input, &shape);
    operand_begin(&job.input, shape);
    job.tiles = DIVIDE_UP(cpu->rows, MIN(operand_knob(&job.input, KNOB_TILE), TILE_ROWS));
    job.ranges = DIVIDE_UP(operand_knob(&job.input, KNOB_STREAMS), gated ? 2 : 1);
    job.places = DIVIDE_UP(job.all_strips, job.ranges);
    job.parts = input_parts(&job);
    pool_run(cpu->workers, job.tiles * job.parts, write_part, &job);
    if (cpu->careful) pool_run(cpu->workers, job.tiles, write_rest, &job);
    pool_run(cpu->workers, job.places * job.tiles, gated ? gated_patches : project_patches, &job);
    operand_end(&job.input, 1);
}

/* ---- Two small steps in one loop ---- */

static void either_patches(void *context, int index, int worker) {
    project_job *plain = context, *gated = plain + 1;
    if (index < plain->places)
        project_patches(plain, index, worker);
    else
        gated_patches(gated, index - plain->places, worker);
}

static bool share_only_input(const project_step *plain, const project_step *gated) {
    bool apart = plain->in == gated->in && plain->norm == gated->norm;
    for (const product *each = plain->products; each < plain->products + plain->count; each++)
        apart &= each->out != gated->in && each->out != gated->products[0].out;
    return apart;
}

bool project_run_together(executor *cpu, const project_step *plain, const project_step *gated) {
    if (!has_many_threads(cpu) || cpu->rows > TILE_ROWS || !share_only_input(plain, gated))
        return false;
    project_job jobs[] = {{cpu, plain, {cpu}, .tiles = 1}, {cpu, gated, .tiles = 1}};
    matmul_shape shape = empty_shape(cpu, plain);
    for (int i = 0; i < 2; i++) {
        add_matrices(&jobs[i], i == 1, &jobs[0].input, &shape);
        jobs[i].places = jobs[i].all_strips;
    }
    if (jobs[0].places >= cpu->base.threads) return false;
    operand_begin(&jobs[0].input, shape);
    jobs[1].input = jobs[0].input;
    jobs[0].parts = input_parts(&jobs[0]);
    pool_run(cpu->workers, jobs[0].parts, write_part, jobs);
    pool_run(cpu->workers, jobs[0].places + jobs[1].places, either_patches, jobs);
    operand_end(&jobs[0].input, 1);
    return true;
}

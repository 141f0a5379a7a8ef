#include "backends/cpu/operand.h"

#include "backends/cpu/norm.h"
#include "base/clock.h"

#include <string.h>

enum { NORMED_PIECE = 4 * WIDE };

/* A power-of-two stride would put all of a tile's rows in one cache set. */
static size_t float_stride(int columns) { return (size_t)columns + 16; }

size_t operand_row_bytes(input_kind kind, int columns) {
    return kind == INPUT_FLOAT ? float_stride(columns) * sizeof(float)
                               : (size_t)(columns / GROUP) * sizeof(input_group);
}

static void *row_start(const operand *input, input_kind kind, int row) {
    return input->cpu->operands[kind] + (size_t)row * operand_row_bytes(kind, input->columns);
}

void operand_expect(operand *input, weight_id matrix) {
    const cpu_weight *weights = &input->cpu->weights.items[matrix];
    input->columns = weights->columns;
    input->needs[input_kind_for(weights->type)] = true;
}

static input_group *first_group(const operand *input, input_kind kind, tile_row row) {
    return (input_group *)row_start(input, kind, row.tile.first) + row.index;
}

static float *floats_of(const operand *input, tile_row row) {
    return row_start(input, INPUT_FLOAT, row.tile.first + row.index);
}

/* `values` are those of the columns from `first`. */
static void write_columns(const operand *input, tile_row row, const float *values, int first,
                          int count) {
    size_t stride = (size_t)row.tile.rows;
    if (input->needs[INPUT_FLOAT])
        memcpy(floats_of(input, row) + first, values, (size_t)count * sizeof *values);
    for (input_kind kind = INPUT_FLOAT + 1; kind < INPUT_KINDS; kind++)
        if (input->needs[kind])
            input->cpu->kernels->quantise(values, count, kind,
                                          first_group(input, kind, row) + first / GROUP * stride,
                                          stride);
}

void operand_write_part(const operand *input, tile_row row, const float *values, weight_id norm,
                        int part, int parts) {
    const executor *cpu = input->cpu;
    int blocks = DIVIDE_UP(input->columns, WIDE), first = blocks * part / parts * WIDE;
    int end = MIN(blocks * (part + 1) / parts * WIDE, input->columns);
    if (!norm) {
        write_columns(input, row, values + first, first, end - first);
        return;
    }
    float scale = rms_scale(values, input->columns, cpu->model->norm_epsilon);
    for (int at = first; at < end; at += NORMED_PIECE) {
        _Alignas(64) float normed[NORMED_PIECE];
        int count = MIN(NORMED_PIECE, end - at);
        scale_values(values + at, scale, weight_vector(&cpu->weights, norm) + at, count, normed);
        write_columns(input, row, normed, at, count);
    }
}

void operand_write_rest(const operand *input, tile_row from, tile_row to, const float *values) {
    size_t stride = (size_t)from.tile.rows;
    for (input_kind kind = INPUT_FLOAT + 1; kind < INPUT_KINDS; kind++)
        for (int at = 0; input->needs[kind] && at < input->columns; at += WIDE) {
            float rest[WIDE];
            int count = MIN(WIDE, input->columns - at);
            const input_group *group = first_group(input, kind, from) + at / GROUP * stride;
            for (int g = 0; g < count; g += GROUP, group += stride)
                for (int i = 0; i < GROUP; i++)
                    rest[g + i] = values[at + g + i] - group->scale * (float)group->code[i];
            input->cpu->kernels->quantise(
                rest, count, kind, first_group(input, kind, to) + at / GROUP * stride, stride);
        }
}

void operand_copy(const operand *input, tile_row from, tile_row to) {
    if (input->needs[INPUT_FLOAT])
        memcpy(floats_of(input, to), floats_of(input, from),
               (size_t)input->columns * sizeof(float));
    for (input_kind kind = INPUT_FLOAT + 1; kind < INPUT_KINDS; kind++) {
        const input_group *source = first_group(input, kind, from);
        input_group *target = first_group(input, kind, to);
        for (int g = 0; input->needs[kind] && g < input->columns / GROUP; g++)
            target[g * to.tile.rows] = source[g * from.tile.rows];
    }
}

void operand_begin(operand *input, matmul_shape shape) {
    input->trial = tuner_begin(input->cpu->base.tuner, shape);
    pool_limit(input->cpu->workers,
               setting_threads(&input->trial.setting, input->cpu->base.threads));
    if (input->trial.timed) input->started = clock_seconds();
}

void operand_end(const operand *input, int work) {
    pool_limit(input->cpu->workers, input->cpu->base.threads);
    if (input->trial.timed)
        tuner_end(input->cpu->base.tuner, &input->trial, (clock_seconds() - input->started) / work);
}

static strip_job whole_strip(const operand *input, matrix_strip which, row_tile tile, patch *out) {
    const cpu_weight *weights = &input->cpu->weights.items[which.matrix];
    strip_place place = weight_strip(weights, which.strip);
    return (strip_job){.strip = place.data,
                       .plane_stride = place.plane_stride,
                       .columns = input->columns,
                       .rows = tile.rows,
                       .input = row_start(input, input_kind_for(weights->type), tile.first),
                       .input_stride = float_stride(input->columns),
                       .out = out->values[0],
                       .out_stride = STRIP,
                       .ahead = operand_knob(input, KNOB_PREFETCH) / place.planes};
}

static weight_type type_of(const operand *input, matrix_strip which) {
    return input->cpu->weights.items[which.matrix].type;
}

/* A strip's kernel and job, and how far a slice moves the job on. */
typedef struct {
    strip_kernel *kernel;
    strip_job job;
    size_t weight_step, input_step;
} stream;

static stream open_stream(const operand *input, weight_type type, strip_job job, int columns) {
    const kernel_set *kernels = input->cpu->kernels;
    if (type_is_float(type))
        return (stream){kernels->product[type], job, strip_bytes(type, columns),
                        (size_t)columns * sizeof(float)};
    size_t groups = (size_t)(columns / GROUP) * (size_t)job.rows;
    return (stream){kernels->product[type], job,
                    strip_bytes(type, columns) / (size_t)kernels->planes,
                    groups * sizeof(input_group)};
}

/* A kernel adds a strip's blocks in order, so slices of whole blocks change no sum. */
static void multiply_side_by_side(const operand *input, const matrix_strip *strips, int count,
                                  row_tile tile, patch *out) {
    int columns = operand_knob(input, KNOB_SLICE);
    for (int i = 0; i < count; i++)
        columns = MAX(columns, TYPE_INFO[type_of(input, strips[i])].block_values);
    stream streams[MAX_STREAMS];
    for (int i = 0; i < count; i++) {
        strip_job job = whole_strip(input, strips[i], tile, &out[i]);
        job.ahead /= count;
        streams[i] = open_stream(input, type_of(input, strips[i]), job, columns);
    }
    for (int first = 0; first < input->columns; first += columns)
        for (stream *each = streams; each < streams + count; each++) {
            strip_job *job = &each->job;
            job->columns = MIN(columns, input->columns - first);
            job->resume = first > 0;
            if (job->resume) {
                job->strip += each->weight_step;
                job->input = (const uint8_t *)job->input + each->input_step;
            }
            each->kernel(job);
        }
}

void operand_multiply(const operand *input, const matrix_strip *strips, int count, row_tile tile,
                      patch *out) {
    if (count > 1 && operand_knob(input, KNOB_STREAMS) > 1) {
        multiply_side_by_side(input, strips, count, tile, out);
        return;
    }
    for (int i = 0; i < count; i++) {
        const strip_job job = whole_strip(input, strips[i], tile, &out[i]);
        input->cpu->kernels->product[type_of(input, strips[i])](&job);
    }
}

#include "backends/cpu/operand.h"

#include "backends/cpu/norm.h"

#include <string.h>

enum { PREFETCH_BYTES = 8192, NORMED_PIECE = 4 * WIDE };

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

void operand_multiply(const operand *input, weight_id matrix, int strip, row_tile tile,
                      patch *out) {
    const cpu_weight *weights = &input->cpu->weights.items[matrix];
    strip_place place = weight_strip(weights, strip);
    input->cpu->kernels->product[weights->type](&(strip_job){
        .strip = place.data,
        .plane_stride = place.plane_stride,
        .columns = input->columns,
        .rows = tile.rows,
        .input = row_start(input, input_kind_for(weights->type), tile.first),
        .input_stride = float_stride(input->columns),
        .out = out->values[0],
        .out_stride = STRIP,
        .ahead = PREFETCH_BYTES / place.planes,
    });
}

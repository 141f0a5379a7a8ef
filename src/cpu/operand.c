#include "cpu/operand.h"

#include "cpu/norm.h"

#include <string.h>

enum { PREFETCH_BYTES = 8192 };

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

void operand_write(const operand *input, row_tile tile, int index, const float *values,
                   weight_id norm) {
    const executor *cpu = input->cpu;
    /* A row that is only passing through uses its tile's first place, which stays in cache. */
    bool kept = input->needs[INPUT_FLOAT];
    float *floats = row_start(input, INPUT_FLOAT, tile.first + (kept ? index : 0));
    if (norm) {
        rms_norm(values, weight_vector(&cpu->weights, norm), input->columns,
                 cpu->model->norm_epsilon, floats);
        values = floats;
    } else if (kept) {
        memcpy(floats, values, (size_t)input->columns * sizeof *values);
    }
    for (input_kind kind = INPUT_FLOAT + 1; kind < INPUT_KINDS; kind++) {
        input_group *groups = row_start(input, kind, tile.first);
        if (input->needs[kind])
            cpu->kernels->quantise(values, input->columns, kind, groups + index, (size_t)tile.rows);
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

/* Reads a tensor's rows, in Hugging Face's order, and converts them to the requested type. */
#include "base/memory.h"
#include "base/numbers.h"
#include "checkpoint/tensors/tensor_transform.h"
#include "quant/quantize.h"

#include <math.h>

/* Values converted at a time: whole blocks of every type, and few enough for a thread's stack. */
enum { CHUNK = 16 * MAX_BLOCK_VALUES };

static void change_values(value_change change, float *values, size_t count) {
    for (size_t i = 0; change != CHANGE_NONE && i < count; i++)
        values[i] = change == CHANGE_ADD_ONE ? values[i] + 1 : -expf(values[i]);
}

/* Reads whole blocks that are contiguous in one stored tensor. */
static bool read_piece(const tensor *weights, const stored_tensor *piece, size_t first,
                       size_t count, uint8_t *out, bough_error *error) {
    value_change change = weights->source->change;
    if (weights->type == piece->type && change == CHANGE_NONE)
        return tensor_index_read(piece, first, count, out, error);
    uint8_t stored[CHUNK * sizeof(float)];
    float values[CHUNK];
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t part = MIN(count - done, CHUNK);
        uint8_t *place = out + type_bytes(weights->type, done);
        if (!tensor_index_read(piece, first + done, part, stored, error)) return false;
        blocks_decode(piece->type, stored, part, values);
        change_values(change, values, part);
        if (weights->type == TYPE_F32)
            memcpy(place, values, part * sizeof *values);
        else if (!quantize_blocks(weights->type, values, part, place))
            return FAIL(error, BOUGH_INVALID, "%s is corrupt: tensor %s holds NaN or infinity",
                        piece->in->path, piece->name);
    }
    return true;
}

/* A contiguous range of values, counted across all the pieces. */
typedef struct {
    size_t first, count;
} stretch;

/* Where the tensor's value `at` is stored, and how many of the next `wanted` follow it there. */
static stretch locate(const tensor *weights, size_t at, size_t wanted) {
    const tensor_transform *source = weights->source;
    if (source->run) {
        size_t within = at % source->run;
        return (stretch){2 * (at - within) + source->turn * source->run + within,
                         MIN(wanted, source->run - within)};
    }
    if (!source->interleaved) return (stretch){source->skipped + at, wanted};
    size_t item = weights->rows > 1 ? (size_t)weights->columns : 1; /* a row, or a bias's value */
    size_t within = at / item % source->interleaved, half = source->interleaved / 2;
    return (stretch){(at / item - within + within % half * 2 + within / half) * item, item};
}

bool tensor_read(const tensor *weights, int64_t first, int64_t count, void *out,
                 bough_error *error) {
    INVARIANT(first >= 0 && count >= 0 && first + count <= weights->rows);
    if (weights->stand_in) return weights->stand_in(weights, first, count, out, error);
    const tensor_transform *source = weights->source;
    size_t start = (size_t)(first * weights->columns), total = (size_t)(count * weights->columns);
    uint8_t *bytes = out;
    if (source->piece_count == 0) {
        for (size_t i = 0; i < total; i++)
            memcpy(bytes + i * sizeof(float), &source->constant, sizeof(float));
        return true;
    }
    size_t size = (size_t)(source->pieces[0]->rows * source->pieces[0]->columns);
    for (size_t done = 0; done < total;) {
        stretch next = locate(weights, start + done, total - done);
        size_t within = next.first % size, part = MIN(next.count, size - within);
        if (!read_piece(weights, source->pieces[next.first / size], within, part,
                        bytes + type_bytes(weights->type, done), error))
            return false;
        done += part;
    }
    return true;
}

bool tensor_read_table(const tensor *table, float *out, bough_error *error) {
    size_t rows = (size_t)table->rows, columns = (size_t)table->columns;
    size_t values = (size_t)TYPE_INFO[table->type].block_values;
    uint8_t *stored = memory_array(rows, type_bytes(table->type, columns), error);
    bool ok = stored && tensor_read(table, 0, table->rows, stored, error);
    for (size_t at = 0; ok && at < rows * columns; at += values) {
        float block[MAX_BLOCK_VALUES];
        blocks_decode(table->type, stored + type_bytes(table->type, at), values, block);
        for (size_t i = at; i < at + values; i++)
            out[i % columns * rows + i / columns] = block[i - at];
    }
    free(stored);
    return ok;
}

/* Reading a tensor's rows: in Hugging Face's order, and in the type that was asked for. */
#include "base/numbers.h"
#include "format/quantize.h"
#include "format/store.h"

/* Values converted at a time: whole blocks of every type, and little enough for a thread's stack.
 */
enum { CHUNK = 16 * MAX_BLOCK_VALUES };

/* Reads a run of whole blocks; `first` counts stored values from the tensor's start. */
static bool read_values(const tensor *weights, size_t first, size_t count, uint8_t *out,
                        bough_error *error) {
    const tensor_source *source = weights->source;
    uint64_t start = source->offset + type_bytes(source->type, first);
    if (weights->type == source->type)
        return file_read_at(source->in, start, out, type_bytes(source->type, count), error);
    uint8_t stored[CHUNK * sizeof(float)];
    float values[CHUNK];
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t part = MIN(count - done, CHUNK);
        uint8_t *place = out + type_bytes(weights->type, done);
        if (!file_read_at(source->in, start + type_bytes(source->type, done), stored,
                          type_bytes(source->type, part), error))
            return false;
        blocks_decode(source->type, stored, part, values);
        if (weights->type == TYPE_F32)
            memcpy(place, values, part * sizeof *values);
        else if (!quantize_blocks(weights->type, values, part, place))
            return FAIL(error, BOUGH_INVALID, "%s is corrupt: tensor %s holds NaN or infinity",
                        source->in->path, source->name);
    }
    return true;
}

/* Where item `index` is stored, if each run of `run` items has its two halves interleaved. */
static size_t stored_index(size_t index, size_t run) {
    size_t within = index % run, half = run / 2;
    return index - within + within % half * 2 + within / half;
}

bool tensor_read(const tensor *weights, int64_t first, int64_t count, void *out,
                 bough_error *error) {
    INVARIANT(first >= 0 && count >= 0 && first + count <= weights->rows);
    if (weights->stand_in) return weights->stand_in(weights, first, count, out, error);
    size_t start = (size_t)(first * weights->columns), total = (size_t)(count * weights->columns);
    size_t run = (size_t)weights->source->interleaved;
    if (run == 0) return read_values(weights, start, total, out, error);
    size_t item = weights->rows > 1 ? (size_t)weights->columns : 1; /* a row, or a bias's value */
    for (size_t done = 0; done < total; done += item)
        if (!read_values(weights, stored_index((start + done) / item, run) * item, item,
                         (uint8_t *)out + type_bytes(weights->type, done), error))
            return false;
    return true;
}

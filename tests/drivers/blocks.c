/* blocks decode|encode TYPE: converts standard input, to F32 or from it, onto standard output.
 * Encoding exits with 3, after writing, if a value was not finite.
 * blocks assemble TYPE: decodes an MLX pack's codes, scales and biases, given in that order. */
#include "base/file.h"
#include "base/memory.h"
#include "quant/half.h"
#include "quant/mlx_blocks.h"
#include "quant/quantize.h"

#include <stdio.h>

static bool encode(weight_type type, const float *values, size_t count, void *out) {
    if (type != TYPE_F16) return quantize_blocks(type, values, count, out);
    for (size_t i = 0; i < count; i++) ((uint16_t *)out)[i] = f16_from_float(values[i]);
    return true;
}

static int convert(bool decodes, weight_type type, const buffer *in, bough_error *error) {
    const type_info *from = &TYPE_INFO[decodes ? type : TYPE_F32];
    size_t count = in->length / (size_t)from->block_bytes * (size_t)from->block_values;
    size_t bytes = type_bytes(decodes ? TYPE_F32 : type, count);
    void *out = memory_array(bytes, 1, error);
    if (!out) return 2;
    bool finite = true;
    if (decodes)
        blocks_decode(type, in->data, count, out);
    else
        finite = encode(type, (const float *)in->data, count, out);
    fwrite(out, 1, bytes, stdout);
    free(out);
    return finite ? 0 : 3;
}

static int assemble(weight_type type, const buffer *in, bough_error *error) {
    const type_info *info = &TYPE_INFO[type];
    size_t groups = in->length / (size_t)info->block_bytes;
    size_t values = groups * (size_t)info->block_values;
    buffer blocks = {.data = memory_array(in->length, 1, error), .length = in->length};
    int status = 2;
    if (blocks.data && mlx_type(info->mlx_bits, info->block_values, info->mlx_scale_type, &type)) {
        const char *scales = in->data + values * (size_t)info->mlx_bits / 8;
        const char *biases = scales + type_bytes(info->mlx_scale_type, groups);
        mlx_assemble(type, in->data, scales, biases, values, blocks.data);
        status = convert(true, type, &blocks, error);
    }
    free(blocks.data);
    return status;
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    weight_type type = 0;
    while (type < TYPE_COUNT && strcmp(arguments[2], TYPE_INFO[type].name) != 0) type++;
    bough_error error;
    buffer in = {0};
    int status = 2;
    if (type < TYPE_COUNT && file_read_stream(0, "input", 1 << 28, &in, &error) && in.data)
        status = strcmp(arguments[1], "assemble") == 0
                     ? assemble(type, &in, &error)
                     : convert(strcmp(arguments[1], "decode") == 0, type, &in, &error);
    buffer_free(&in);
    return status;
}

/* blocks decode|encode TYPE: converts standard input, to F32 or from it, onto standard output.
 * Encoding exits with 3, after writing, if a value was not finite. */
#include "base/file.h"
#include "base/memory.h"
#include "format/half.h"
#include "format/quantize.h"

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

int main(int count, char **arguments) {
    if (count != 3) return 2;
    weight_type type = 0;
    while (type < TYPE_COUNT && strcmp(arguments[2], TYPE_INFO[type].name) != 0) type++;
    bough_error error;
    buffer in = {0};
    int status = 2;
    if (type < TYPE_COUNT && file_read_stream(0, "input", 1 << 28, &in, &error) && in.data)
        status = convert(strcmp(arguments[1], "decode") == 0, type, &in, &error);
    buffer_free(&in);
    return status;
}

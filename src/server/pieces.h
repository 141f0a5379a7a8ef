/* Writes token pieces in responses. */
#pragma once

#include "base/buffer.h"

/* Writes the bytes as a JSON array of numbers: the exact form of a piece that is not UTF-8. */
static inline void piece_write_bytes(buffer *out, slice piece) {
    buffer_add_byte(out, '[');
    for (size_t i = 0; i < piece.length; i++)
        buffer_format(out, "%s%d", i ? "," : "", (uint8_t)piece.data[i]);
    buffer_add_byte(out, ']');
}

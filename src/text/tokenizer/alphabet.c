#include "text/tokenizer/alphabet.h"

#include "base/utf8.h"

/* The bytes without a visible character are 0x00-0x20, 0x7F-0xA0 and 0xAD. */
static int character_of(int byte) {
    if (byte <= 0x20) return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0) return 0x121 + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

/* -1 for a character outside the alphabet. */
static int byte_of(int32_t code) {
    if (code < 0 || code >= ALPHABET_END) return -1;
    if (code < 0x100) return character_of(code) == code ? code : -1;
    if (code <= 0x120) return code - 0x100;
    return code == 0x143 ? 0xAD : code - 0x121 + 0x7F;
}

void alphabet_spell(buffer *out, slice bytes) {
    char chunk[128];
    for (size_t at = 0; at < bytes.length;) {
        size_t used = 0;
        while (at < bytes.length && used + 2 <= sizeof chunk) {
            int code = character_of((uint8_t)bytes.data[at++]);
            if (code >= 0x80) chunk[used++] = (char)(0xC0 | code >> 6);
            chunk[used++] = (char)(code < 0x80 ? code : 0x80 | (code & 0x3F));
        }
        buffer_add(out, chunk, used);
    }
}

void alphabet_read(buffer *out, slice name) {
    size_t start = out->length;
    for (size_t at = 0; at < name.length;) {
        int32_t code;
        at += utf8_next(name.data + at, name.length - at, &code);
        int byte = byte_of(code);
        if (byte < 0) {
            buffer_truncate(out, start);
            buffer_add(out, name.data, name.length);
            return;
        }
        buffer_add_byte(out, (char)byte);
    }
}

void alphabet_swap(buffer *out, slice text, slice from, slice to) {
    size_t copied = 0;
    for (size_t at = 0; at + from.length <= text.length; at++) {
        if (text.data[at] != from.data[0] || memcmp(text.data + at, from.data, from.length) != 0)
            continue;
        buffer_add(out, text.data + copied, at - copied);
        buffer_add(out, to.data, to.length);
        copied = at + from.length;
        at = copied - 1;
    }
    buffer_add(out, text.data + copied, text.length - copied);
}

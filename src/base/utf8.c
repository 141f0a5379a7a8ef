#include "base/utf8.h"

size_t utf8_next(const char *text, size_t length, int32_t *code) {
    const uint8_t *bytes = (const uint8_t *)text;
    uint8_t lead = bytes[0];
    *code = lead < 0x80 ? lead : UTF8_INVALID;
    if (lead < 0xC2 || lead > 0xF4) return 1;

    size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and codes that are too large. */
    uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    int32_t value = lead & (0x7F >> size);
    for (size_t i = 1; i < size; i++, low = 0x80, high = 0xBF) {
        if (i == length) *code = UTF8_INCOMPLETE;
        if (i == length || bytes[i] < low || bytes[i] > high) return i;
        value = value << 6 | (bytes[i] & 0x3F);
    }
    *code = value;
    return size;
}

void utf8_add(buffer *out, int32_t code) {
    static const uint8_t lead_bits[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    uint8_t bytes[4];
    for (size_t i = size - 1; i > 0; i--, code >>= 6) bytes[i] = (uint8_t)(0x80 | (code & 0x3F));
    bytes[0] = (uint8_t)(lead_bits[size] | code);
    buffer_add(out, bytes, size);
}

size_t utf8_valid_length(slice text) {
    size_t at = 0;
    while (at < text.length) {
        int32_t code;
        size_t size = utf8_next(text.data + at, text.length - at, &code);
        if (code < 0) break;
        at += size;
    }
    return at;
}

size_t utf8_add_repaired(buffer *out, slice text, bool final) {
    size_t at = 0;
    while (at < text.length) {
        size_t valid = utf8_valid_length((slice){text.data + at, text.length - at});
        buffer_add(out, text.data + at, valid);
        at += valid;
        if (at == text.length) break;
        int32_t code;
        size_t size = utf8_next(text.data + at, text.length - at, &code);
        if (code == UTF8_INCOMPLETE && !final) break;
        utf8_add(out, 0xFFFD);
        at += size;
    }
    return at;
}

slice utf8_skip_bom(slice text) {
    return slice_starts_with(text, "\xEF\xBB\xBF") ? (slice){text.data + 3, text.length - 3} : text;
}

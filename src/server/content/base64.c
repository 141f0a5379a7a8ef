#include "server/content/base64.h"

#include <strings.h>

/* The value of a digit in the standard or the URL-safe alphabet, or -1. */
static int digit_of(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    if (c == '+' || c == '-') return 62;
    return c == '/' || c == '_' ? 63 : -1;
}

static bool is_blank(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

/* Lines may be wrapped, and padding is optional. Returns the length of the valid prefix. */
static size_t decode_base64(slice text, buffer *out) {
    size_t at = 0;
    for (unsigned bits = 0, count = 0; at < text.length; at++) {
        int digit = digit_of(text.data[at]);
        if (digit < 0 && is_blank(text.data[at])) continue;
        if (digit < 0) break;
        bits = bits << 6 | (unsigned)digit;
        count += 6;
        if (count < 8) continue;
        count -= 8;
        buffer_add_byte(out, (char)(bits >> count));
    }
    while (at < text.length && (text.data[at] == '=' || is_blank(text.data[at]))) at++;
    return at;
}

bool is_data_url(slice text) { return strncasecmp(text.data, "data:", strlen("data:")) == 0; }

bool is_base64(slice text) {
    for (size_t at = 0; at < text.length; at++)
        if (digit_of(text.data[at]) < 0 && text.data[at] != '=') return false;
    return true;
}

size_t base64_start(slice url) {
    static const char MARK[] = ";base64,";
    if (!is_data_url(url)) return 0;
    size_t start = strcspn(url.data, ",") + 1, length = strlen(MARK);
    return start >= length && strncasecmp(url.data + start - length, MARK, length) == 0 ? start : 0;
}

bool base64_read_file(slice text, buffer *out, bough_error *error) {
    if (is_data_url(text)) {
        size_t start = base64_start(text);
        if (!start)
            return FAIL(error, BOUGH_INVALID,
                        "a data URL must have the form data:TYPE;base64,DATA");
        text = (slice){text.data + start, text.length - start};
    }
    size_t good = decode_base64(text, out);
    if (good < text.length)
        return FAIL(error, BOUGH_INVALID, "the file is not valid base64 (at character %zu)", good);
    return buffer_check(out, error);
}

#include "base/json_respell.h"

#include "base/numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

/* Steps through the replacements. Start from {text}. */
typedef struct {
    slice text;
    bool in_string;
    size_t start, end; /* the bytes to replace */
    char with[sizeof BIG_INTEGER_SUFFIX];
    size_t with_length;
} respeller;

/* The UTF-16 code unit of the \uXXXX escape at this offset, or -1 if there is none. */
static int32_t escaped_unit(slice text, size_t at) {
    if (at + 6 > text.length || text.data[at] != '\\' || text.data[at + 1] != 'u') return -1;
    char digits[5] = {0};
    memcpy(digits, text.data + at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

static size_t replace_escape(respeller *self) {
    bool may_be_pair = self->start + 12 <= self->text.length &&
                       tolower((uint8_t)self->text.data[self->start + 2]) == 'd';
    int32_t high = may_be_pair ? escaped_unit(self->text, self->start) : -1;
    int32_t low = high >= 0xD800 && high < 0xDC00 ? escaped_unit(self->text, self->start + 6) : -1;
    if (low < 0xDC00 || low >= 0xE000) {
        self->end++;
        return 0;
    }
    self->end = self->start + 12;
    int32_t code = 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
    return (size_t)utf8proc_encode_char(code, (uint8_t *)self->with);
}

static bool is_number_byte(char byte) {
    return isdigit((uint8_t)byte) || (byte && strchr("+-.eE", byte));
}

static size_t replace_number(respeller *self) {
    const char *text = self->text.data;
    bool negative = text[self->start] == '-', integer = true;
    for (; self->end < self->text.length && is_number_byte(text[self->end]); self->end++)
        integer &= isdigit((uint8_t)text[self->end]) != 0;
    slice largest = slice_of(negative ? "-9223372036854775808" : "18446744073709551615");
    size_t length = self->end - self->start;
    if (!integer || length < largest.length ||
        (length == largest.length && memcmp(text + self->start, largest.data, length) <= 0))
        return 0;
    self->start = self->end;
    memcpy(self->with, BIG_INTEGER_SUFFIX, sizeof BIG_INTEGER_SUFFIX);
    return strlen(BIG_INTEGER_SUFFIX);
}

static bool next_replacement(respeller *self) {
    self->with_length = 0;
    while (!self->with_length && self->end < self->text.length) {
        self->start = self->end++;
        uint8_t byte = (uint8_t)self->text.data[self->start];
        if (byte == '"')
            self->in_string = !self->in_string;
        else if (self->in_string && byte == '\\')
            self->with_length = replace_escape(self);
        else if (!self->in_string && (byte == '-' || isdigit(byte)))
            self->with_length = replace_number(self);
    }
    return self->with_length > 0;
}

void json_respell(slice text, buffer *out) {
    size_t copied = 0;
    for (respeller next = {.text = text}; next_replacement(&next); copied = next.end) {
        buffer_add(out, text.data + copied, next.start - copied);
        buffer_add(out, next.with, next.with_length);
    }
    if (copied) buffer_add(out, text.data + copied, text.length - copied);
}

size_t json_respelled_length(slice text) {
    size_t copied = 0, length = 0;
    for (respeller next = {.text = text}; next_replacement(&next); copied = next.end)
        length += next.start - copied + next.with_length;
    return copied ? length + text.length - copied : 0;
}

size_t json_original_offset(slice text, size_t respelled_offset) {
    size_t copied = 0, left = respelled_offset;
    for (respeller next = {.text = text}; next_replacement(&next); copied = next.end) {
        size_t kept = next.start - copied;
        if (left < kept + next.with_length) return copied + MIN(left, kept);
        left -= kept + next.with_length;
    }
    return copied + left;
}

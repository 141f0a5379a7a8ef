#include "text/tokenizer/scan.h"

#include "base/json.h"
#include "base/utf8.h"

#include <ctype.h>

static bool expected(scanner *in, const char *what) {
    if (in->failed) return false;
    in->failed = true;
    if (in->at >= in->text.length) return FAIL(in->error, BOUGH_INVALID, "the JSON is cut off");
    return FAIL(in->error, BOUGH_INVALID, "expected %s at byte %zu", what, in->at);
}

static uint8_t current(const scanner *in) {
    return !in->failed && in->at < in->text.length ? (uint8_t)in->text.data[in->at] : 0;
}

char scan_peek(scanner *in) {
    uint8_t c;
    while ((c = current(in)) == ' ' || c == '\n' || c == '\r' || c == '\t') in->at++;
    return (char)c;
}

static bool accept(scanner *in, char c) {
    if (scan_peek(in) != c) return false;
    in->at++;
    return true;
}

static bool next_in(scanner *in, size_t index, const char brackets[2], const char *kind) {
    if (index == 0 && !accept(in, brackets[0])) return expected(in, kind);
    if (accept(in, brackets[1])) return false;
    return index == 0 || accept(in, ',') || expected(in, "a comma or a closing bracket");
}

bool scan_item(scanner *in, size_t index) { return next_in(in, index, "[]", "an array"); }

bool scan_member(scanner *in, size_t index, buffer *key) {
    return next_in(in, index, "{}", "an object") && scan_string(in, key) &&
           (accept(in, ':') || expected(in, "a colon"));
}

/* Reads "uXXXX"; -1 if that is not what follows. */
static int32_t code_unit(scanner *in) {
    if (current(in) != 'u') return -1;
    in->at++;
    int32_t unit = 0;
    for (int i = 0; i < 4; i++, in->at++) {
        uint8_t c = current(in);
        if (!isxdigit(c)) return -1;
        unit = 16 * unit + (c <= '9' ? c - '0' : (c | 32) - 'a' + 10);
    }
    return unit;
}

/* Reads what follows a backslash; -1 if it is no character. */
static int32_t escaped(scanner *in) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, current(in), sizeof letters - 1);
    if (letter) {
        in->at++;
        return meanings[letter - letters];
    }
    int32_t high = code_unit(in);
    if (high < 0xD800 || high > 0xDFFF) return high;
    if (high >= 0xDC00 || current(in) != '\\') return -1;
    in->at++;
    int32_t low = code_unit(in);
    return low >= 0xDC00 && low <= 0xDFFF ? 0x10000 + ((high - 0xD800) << 10) + low - 0xDC00 : -1;
}

/* `out` is NULL to skip the string. */
bool scan_string(scanner *in, buffer *out) {
    if (!accept(in, '"')) return expected(in, "a string");
    if (out) buffer_truncate(out, 0);
    for (;;) {
        size_t start = in->at;
        uint8_t c;
        while ((c = current(in)) >= 0x20 && c != '"' && c != '\\') in->at++;
        if (c < 0x20) return expected(in, "the end of a string");
        if (out) buffer_add(out, in->text.data + start, in->at - start);
        in->at++;
        if (c == '"') break;
        int32_t code = escaped(in);
        if (code < 0) return expected(in, "a valid escape");
        if (out) utf8_add(out, code);
    }
    in->failed = out && !buffer_check(out, in->error);
    return !in->failed;
}

/* A number, true, false or null; only its extent is checked. */
static int64_t bare_value(scanner *in) {
    size_t start = in->at;
    int64_t value = 0;
    for (uint8_t c; isalnum(c = current(in)) || c == '-' || c == '+' || c == '.'; in->at++)
        value = value >= 0 && isdigit(c) && in->at - start < 15 ? 10 * value + c - '0' : -1;
    return in->at > start || expected(in, "a value") ? value : -1;
}

static int64_t value_at_depth(scanner *in, int depth) {
    char c = scan_peek(in);
    if (depth > JSON_MAX_DEPTH)
        expected(in, "less nesting");
    else if (c == '"')
        scan_string(in, NULL);
    else if (c == '[')
        for (size_t i = 0; scan_item(in, i); i++) value_at_depth(in, depth + 1);
    else if (c == '{')
        for (size_t i = 0; scan_member(in, i, NULL); i++) value_at_depth(in, depth + 1);
    else
        return bare_value(in);
    return -1;
}

int64_t scan_value(scanner *in) { return value_at_depth(in, 0); }

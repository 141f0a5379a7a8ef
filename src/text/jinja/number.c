/* Numbers to text and back, as Python spells them. The C library is never given a decimal point to
 * parse, and the one that it prints is never kept, so the locale does not matter. */
#include "base/numbers.h"
#include "text/jinja/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_DIGITS = 17, MOST_DECIMALS = 100, CONVERSION_STEPS = 40, HUGE_EXPONENT = 1000000000 };

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

void jinja_write_integer(jinja_run *run, int64_t number, bool plain) {
    char text[24];
    jinja_spend(run, 8);
    snprintf(text, sizeof text, "%" PRId64, number);
    jinja_write_ascii(run, text, plain);
}

static bool reads_back(uint64_t digits, long exponent, double number) {
    char text[48];
    snprintf(text, sizeof text, "%" PRIu64 "e%ld", digits, exponent);
    return strtod(text, NULL) == number;
}

/* The fewest digits for which digits * 10^exponent reads back as the number. */
static uint64_t shortest_digits(jinja_run *run, double number, long *exponent) {
    for (int count = 1;; count++) {
        jinja_spend(run, CONVERSION_STEPS);
        char text[48], *at = text;
        snprintf(text, sizeof text, "%.*e", count - 1, number);
        uint64_t digits = 0;
        for (; *at != 'e'; at++)
            if (is_digit(*at)) digits = digits * 10 + (*at - '0');
        *exponent = strtol(at + 1, NULL, 10) - (count - 1);
        if (count == MOST_DIGITS || reads_back(digits, *exponent, number)) return digits;
        /* Above a power of two the gap is wider, so the farther neighbour may still fit. */
        if (reads_back(digits + 1, *exponent, number)) return digits + 1;
    }
}

void jinja_write_real(jinja_run *run, double number, bool plain) {
    if (signbit(number) && !isnan(number)) jinja_write_ascii(run, "-", plain);
    if (!isfinite(number)) {
        jinja_write_ascii(run, isnan(number) ? "nan" : "inf", plain);
        return;
    }
    static const char zeros[] = "0000000000000000";
    char digits[24], text[64];
    long exponent;
    uint64_t whole = shortest_digits(run, fabs(number), &exponent);
    int count = snprintf(digits, sizeof digits, "%" PRIu64, whole), point = count + (int)exponent;
    if (point < -3 || point > 16)
        snprintf(text, sizeof text, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1,
                 point - 1);
    else if (point <= 0)
        snprintf(text, sizeof text, "0.%.*s%s", -point, zeros, digits);
    else if (point >= count)
        snprintf(text, sizeof text, "%s%.*s.0", digits, point - count, zeros);
    else
        snprintf(text, sizeof text, "%.*s.%s", point, digits, digits + point);
    jinja_write_ascii(run, text, plain);
}

void jinja_write_fixed(jinja_run *run, double number, int64_t decimals, bool plain) {
    if (decimals < 0 || decimals > MOST_DECIMALS)
        jinja_unsupported(run, "a precision of %" PRId64, decimals);
    if (!isfinite(number)) {
        jinja_write_real(run, number, plain);
        return;
    }
    char text[320 + MOST_DECIMALS];
    int length = snprintf(text, sizeof text, "%.*f", (int)decimals, number);
    jinja_spend(run, CONVERSION_STEPS + 2 * (size_t)length);
    jinja_write(run, (slice){text, strspn(text, "-0123456789")}, plain);
    if (decimals > 0) jinja_write_ascii(run, ".", plain);
    jinja_write_ascii(run, text + length - decimals, plain);
}

static int digit_value(char c) {
    char lower = (char)(c | 0x20);
    return is_digit(c) ? c - '0' : lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : INT8_MAX;
}

size_t jinja_digits_length(slice text, int base) {
    size_t length = 0;
    for (size_t at = 0; at < text.length; at++) {
        if (digit_value(text.data[at]) < base)
            length = at + 1;
        else if (text.data[at] != '_' || at == 0 || length != at)
            break;
    }
    return length;
}

static slice take(slice *text, size_t length) {
    slice taken = {text->data, length};
    *text = (slice){text->data + length, text->length - length};
    return taken;
}

static bool take_any(slice *text, const char *choices) {
    bool found = text->length > 0 && text->data[0] && strchr(choices, text->data[0]);
    take(text, found);
    return found;
}

static bool take_minus(slice *text) { return !take_any(text, "+") && take_any(text, "-"); }

static slice number_text(jinja_run *run, const string *text) {
    text = jinja_strip(run, text, NULL, SIDE_BOTH);
    for (size_t at = 0; at < text->length;) {
        size_t from = at;
        if (jinja_next(run, text, &at) < 0x80) continue;
        if (!jinja_is_class(run, jinja_cut(run, text, from, at), CLASS_DIGIT)) break;
        jinja_unsupported(run, "a number in digits other than 0 to 9");
    }
    return jinja_bytes(text);
}

/* Consumes 0x, 0o or 0b if it matches the base; base 0 matches any. Returns the base to use. */
static int take_prefix(slice *text, int base) {
    int letter = text->length > 2 && text->data[0] == '0' ? text->data[1] | 0x20 : 0;
    int named = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
    if (!named || (base && base != named)) return base ? base : 10;
    take(text, 2);
    take_any(text, "_");
    return named;
}

bool jinja_parse_integer(jinja_run *run, const string *text, int64_t base, int64_t *out) {
    if (base < 0 || base == 1 || base > 36) return false;
    slice rest = number_text(run, text);
    int sign = take_minus(&rest) ? -1 : 1, radix = take_prefix(&rest, (int)base);
    if (rest.length == 0 || jinja_digits_length(rest, radix) < rest.length) return false;
    *out = 0;
    for (size_t at = 0; at < rest.length; at++) {
        if (rest.data[at] == '_') continue;
        if (__builtin_mul_overflow(*out, radix, out) ||
            __builtin_add_overflow(*out, sign * digit_value(rest.data[at]), out))
            jinja_unsupported(run, "an integer beyond 64 bits");
    }
    return true;
}

/* Moves the digits at the start of `text` to `out`, and returns how many there were. */
static size_t take_digits(slice *text, char *out) {
    slice digits = take(text, jinja_digits_length(*text, 10));
    size_t count = 0;
    for (size_t at = 0; at < digits.length; at++)
        if (digits.data[at] != '_') out[count++] = digits.data[at];
    out[count] = '\0';
    return count;
}

static bool is_word(slice text, const char *word) {
    return text.length == strlen(word) && strncasecmp(text.data, word, text.length) == 0;
}

bool jinja_parse_real(jinja_run *run, const string *text, double *out) {
    slice rest = number_text(run, text);
    double sign = take_minus(&rest) ? -1 : 1;
    *out = is_word(rest, "nan") ? NAN : sign * INFINITY;
    if (is_word(rest, "nan") || is_word(rest, "inf") || is_word(rest, "infinity")) return true;

    enum { EXPONENT_BYTES = 24 };
    char *digits = jinja_allocate(run, rest.length + EXPONENT_BYTES);
    size_t whole = take_digits(&rest, digits);
    size_t decimals = take_any(&rest, ".") ? take_digits(&rest, digits + whole) : 0;
    char *end = digits + whole + decimals;
    long exponent = 0;
    if (take_any(&rest, "eE")) {
        bool negative = take_minus(&rest);
        if (take_digits(&rest, end) == 0) return false;
        long size = strtol(end, NULL, 10);
        exponent = (negative ? -1 : 1) * MIN(size, HUGE_EXPONENT);
    }
    jinja_spend(run, CONVERSION_STEPS);
    snprintf(end, EXPONENT_BYTES, "e%ld", exponent - (long)decimals);
    *out = sign * strtod(digits, NULL);
    return end > digits && rest.length == 0;
}

/* Formatting sizes for people to read. */
#pragma once

#include <stdint.h>
#include <stdio.h>

typedef struct {
    char text[16];
} size_text;

/* "861 B", "2.1 MB", "269 MB": powers of 1000. Use as `size_in_words(bytes).text`. */
static inline size_text size_in_words(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 999.5; unit++) value /= 1000;
    size_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0 && value < 99.95, value, units[unit]);
    return out;
}

/* The median and range of repeated measurements. */
#pragma once

enum { MAX_REPEATS = 100 };

typedef struct {
    double median, least, most;
} summary;

/* Sorts `values` in place. There must be at least one. */
summary summarise(double *values, int count);

/* The range, in percent of the median. */
static inline double spread_of(summary values) {
    return values.median > 0 ? 100 * (values.most - values.least) / values.median : 0;
}

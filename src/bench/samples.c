#include "bench/samples.h"

#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

summary summarise(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return (summary){(values[(count - 1) / 2] + values[count / 2]) / 2, values[0],
                     values[count - 1]};
}

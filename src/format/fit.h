/* Fitting value = scale * code + offset to groups of weights, several groups at once.
 *
 * Each group has a lane of its own, so the compiler vectorises the loops without reordering a sum,
 * and every machine gets the same result. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FIT_LANES = 8, FIT_MAX_GROUP = 32 };

typedef struct {
    int group_values;
    int low, high; /* the range of codes; low is 0 for a type with offsets */
    /* The search lets a group's extreme values span `trials` numbers of codes, `step` apart, the
     * first `first` codes more than the range has. */
    int trials;
    float first, step;
} fit_grid;

typedef struct {
    const fit_grid *grid;
    float value[FIT_MAX_GROUP][FIT_LANES], weight[FIT_MAX_GROUP][FIT_LANES];
} fit_groups;

typedef struct {
    float scale[FIT_LANES], offset[FIT_LANES];
    float error[FIT_LANES]; /* the weighted sum of squares */
} fit;

/* Takes FIT_LANES groups that lie one after another. The values must be finite. */
void fit_load(const fit_grid *grid, const float *values, fit_groups *out);
/* The best scales and offsets, before they are rounded for storage. No offset is above 0. */
void fit_search(const fit_groups *groups, fit *out);
/* Fills in the errors of the scales and offsets given. */
void fit_measure(const fit_groups *groups, fit *line);
/* The nearest codes, in the order of the values. */
void fit_codes(const fit_groups *groups, const fit *line, int8_t *out);

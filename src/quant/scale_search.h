/* Fitting value = scale * code + offset to groups of weights, several groups at once.
 *
 * Each group has a lane of its own, so no sum is reordered and every machine gets the same result.
 * Four lanes fill the vectors that every x86-64 and Arm processor has. */
#pragma once

#include <stdint.h>

enum { FIT_LANES = 4, FIT_MAX_GROUP = 32 };

typedef float lanes __attribute__((vector_size(FIT_LANES * sizeof(float))));

/* A first guess: how many steps beyond the lowest and the highest code a group's extreme values
 * fall. Without an offset, `below` alone counts, and is for the value furthest from 0. */
typedef struct {
    float below, above;
} fit_guess;

typedef struct {
    int group_values;
    int low, high; /* the range of codes; low is 0 for a type with offsets */
    int guess_count;
    const fit_guess *guesses;
} fit_grid;

typedef struct {
    lanes value[FIT_MAX_GROUP];
    const fit_grid *grid;
} fit_groups;

typedef struct {
    lanes scale, offset;
    lanes error; /* the sum of squared residuals */
} fit;

/* Takes FIT_LANES groups that lie one after another. The values must be finite. */
void fit_load(const fit_grid *grid, const float *values, fit_groups *out);
/* The best scales and offsets, before they are rounded for storage. No offset is above 0. */
fit fit_search(const fit_groups *groups);
/* Rounds each scale and offset down or up to a multiple of its unit, whichever loses least. The
 * result holds the multipliers, which run from `low` to `high`. */
fit fit_round(const fit_groups *groups, const fit *ideal, float scale_unit, float offset_unit,
              int low, int high);
/* The nearest codes, in the order of the values. */
void fit_codes(const fit_groups *groups, const fit *line, int8_t *out);

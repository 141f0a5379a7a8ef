/* The scale search: fits value = scale * code + offset to several groups of weights at once.
 *
 * Each group has a SIMD lane of its own, so no sum is reordered and every machine gets the same
 * result. Four lanes fill the vectors that every x86-64 and Arm processor has. */
#pragma once

#include <stdint.h>

enum { SCALE_SEARCH_LANES = 4, SCALE_SEARCH_MAX_GROUP = 32 };

typedef float lanes __attribute__((vector_size(SCALE_SEARCH_LANES * sizeof(float))));

/* A starting point for the search: how many steps beyond the lowest and the highest code a group's
 * extreme values fall. Without an offset, only `below` is used, for the value furthest from 0. */
typedef struct {
    float below, above;
} scale_search_guess;

typedef struct {
    int group_values;
    int low, high; /* the range of codes; low is 0 for a type with offsets */
    int guess_count;
    const scale_search_guess *guesses;
} scale_search_grid;

typedef struct {
    lanes value[SCALE_SEARCH_MAX_GROUP];
    const scale_search_grid *grid;
} scale_search_groups;

typedef struct {
    lanes scale, offset;
    lanes error; /* the sum of squared residuals */
} scale_fit;

/* Takes SCALE_SEARCH_LANES groups that lie one after another. The values must be finite. */
void scale_search_load(const scale_search_grid *grid, const float *values,
                       scale_search_groups *out);
/* The best scales and offsets, before they are rounded for storage. No offset is above 0. */
scale_fit scale_search(const scale_search_groups *groups);
/* Rounds each scale and offset down or up to a multiple of its unit, whichever loses least. The
 * result holds the multipliers, which run from `low` to `high`. */
scale_fit scale_search_round(const scale_search_groups *groups, const scale_fit *ideal,
                             float scale_unit, float offset_unit, int low, int high);
/* The nearest codes, in the order of the values. */
void scale_search_codes(const scale_search_groups *groups, const scale_fit *line, int8_t *out);

#include "quant/scale_search.h"

#include <math.h>

typedef int32_t integers __attribute__((vector_size(sizeof(lanes))));

/* Sums over a group, of codes q and residuals r. */
typedef struct {
    lanes q, qq, r, rq, rr;
} sums;

static const lanes ZERO = {0};

static inline lanes pick(integers condition, lanes yes, lanes no) {
    return (lanes)((condition & (integers)yes) | (~condition & (integers)no));
}

static inline lanes smaller(lanes a, lanes b) {
    for (int lane = 0; lane < SCALE_SEARCH_LANES; lane++)
        a[lane] = a[lane] < b[lane] ? a[lane] : b[lane];
    return a;
}

static inline lanes larger(lanes a, lanes b) {
    for (int lane = 0; lane < SCALE_SEARCH_LANES; lane++)
        a[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    return a;
}

static inline lanes magnitude(lanes x) { return (lanes)((integers)x & 0x7FFFFFFF); }
static inline lanes inverse(lanes x) { return pick(magnitude(x) > 1e-20F, 1 / x, ZERO); }

/* Adding 1.5 * 2^23 pushes the fraction out of a float, which rounds it to even. */
static inline lanes nearest(lanes x, int low, int high) {
    return smaller(larger(x, ZERO + (float)low), ZERO + (float)high) + 0x1.8p23F - 0x1.8p23F;
}

static inline scale_fit better(scale_fit a, scale_fit b) {
    integers wins = b.error < a.error;
    return (scale_fit){pick(wins, b.scale, a.scale), pick(wins, b.offset, a.offset),
                       pick(wins, b.error, a.error)};
}

void scale_search_load(const scale_search_grid *grid, const float *values,
                       scale_search_groups *out) {
    int count = grid->group_values;
    out->grid = grid;
    for (int i = 0; i < count; i++)
        out->value[i] =
            (lanes){values[i], values[count + i], values[2 * count + i], values[3 * count + i]};
}

/* Inlined, so that each caller pays only for the sums that it reads. */
__attribute__((always_inline)) static inline sums add_up(const scale_search_groups *groups,
                                                         lanes scale, lanes offset) {
    const scale_search_grid *grid = groups->grid;
    lanes per_step = inverse(scale);
    sums total = {ZERO};
    for (int i = 0; i < grid->group_values; i++) {
        lanes above = groups->value[i] - offset;
        lanes q = nearest(above * per_step, grid->low, grid->high), r = above - q * scale;
        total.q += q;
        total.qq += q * q;
        total.r += r;
        total.rq += r * q;
        total.rr += r * r;
    }
    return total;
}

/* Both quantise with the given scale and offset, and return the least-squares fit to those
 * codes. */
static scale_fit refit_scale(const scale_search_groups *groups, lanes scale) {
    sums t = add_up(groups, scale, ZERO);
    lanes slope = t.rq * inverse(t.qq);
    return (scale_fit){scale + slope, ZERO, t.rr - slope * t.rq};
}

static scale_fit refit_line(const scale_search_groups *groups, lanes scale, lanes offset) {
    sums t = add_up(groups, scale, offset);
    float count = (float)groups->grid->group_values;
    lanes spread = count * t.qq - t.q * t.q;
    lanes slope = (count * t.rq - t.q * t.r) / spread, lift = (t.r - slope * t.q) / count;
    /* With equal codes, or where the offset would pass 0, only the scale moves. */
    integers is_free = (spread > 0) & (offset + lift <= 0);
    slope = pick(is_free, slope, t.rq * inverse(t.qq));
    lift = pick(is_free, lift, ZERO);
    return (scale_fit){scale + slope, offset + lift, t.rr - slope * t.rq - lift * t.r};
}

scale_fit scale_search(const scale_search_groups *groups) {
    const scale_search_grid *grid = groups->grid;
    lanes least = ZERO, most = ZERO, squares = ZERO;
    for (int i = 0; i < grid->group_values; i++) {
        least = smaller(least, groups->value[i]);
        most = larger(most, groups->value[i]);
        squares += groups->value[i] * groups->value[i];
    }
    /* Without an offset, the value furthest from 0 maps to the negative end, which has one more
     * code. */
    lanes peak = pick(most > -least, most, least);
    scale_fit best = {.error = ZERO + INFINITY};
    for (int i = 0; i < grid->guess_count; i++) {
        scale_search_guess guess = grid->guesses[i];
        if (grid->low < 0) {
            best = better(best, refit_scale(groups, peak / ((float)grid->low - guess.below)));
            continue;
        }
        lanes scale = (most - least) / ((float)grid->high + guess.below + guess.above);
        lanes offset = smaller(least + scale * guess.below, ZERO);
        best = better(best, refit_line(groups, scale, offset));
    }
    /* Least squares shrinks every group a little, by the fraction error / squares. Unlike rounding
     * noise, that bias adds up from layer to layer, so it is undone here. */
    lanes stretch = squares * inverse(squares - best.error);
    return (scale_fit){best.scale * stretch, best.offset * stretch};
}

scale_fit scale_search_round(const scale_search_groups *groups, const scale_fit *ideal,
                             float scale_unit, float offset_unit, int low, int high) {
    lanes scales = ideal->scale * inverse(ZERO + scale_unit);
    lanes offsets = ideal->offset * inverse(ZERO + offset_unit);
    scale_fit best = {.error = ZERO + INFINITY};
    for (int way = 0; way < (groups->grid->low == 0 ? 4 : 2); way++) {
        scale_fit times = {nearest(scales + (way & 1 ? 0.499F : -0.499F), low, high),
                           nearest(offsets + (way & 2 ? 0.499F : -0.499F), low, high)};
        times.error = add_up(groups, times.scale * scale_unit, times.offset * offset_unit).rr;
        best = better(best, times);
    }
    return best;
}

void scale_search_codes(const scale_search_groups *groups, const scale_fit *line,
                        int8_t *restrict out) {
    const scale_search_grid grid = *groups->grid;
    lanes per_step = inverse(line->scale);
    for (int i = 0; i < grid.group_values; i++) {
        lanes q = nearest((groups->value[i] - line->offset) * per_step, grid.low, grid.high);
        integers codes = __builtin_convertvector(q, integers);
        for (int lane = 0; lane < SCALE_SEARCH_LANES; lane++)
            out[lane * grid.group_values + i] = (int8_t)codes[lane];
    }
}

#include "format/fit.h"

#include <math.h>

#define EACH_LANE(lane) for (int lane = 0; (lane) < FIT_LANES; (lane)++)

/* Weighted sums over a group, of codes q and residuals r. */
typedef struct {
    float q[FIT_LANES], qq[FIT_LANES], r[FIT_LANES], rq[FIT_LANES], rr[FIT_LANES];
} sums;

static float smaller(float a, float b) { return a < b ? a : b; }
static float larger(float a, float b) { return a > b ? a : b; }
static float inverse(float scale) { return fabsf(scale) > 1e-20F ? 1 / scale : 0; }

/* Adding 1.5 * 2^23 pushes the fraction out of a float, which rounds it to even. */
static float nearest_code(float steps, float low, float high) {
    return smaller(larger(steps, low), high) + 0x1.8p23F - 0x1.8p23F;
}

void fit_load(const fit_grid *grid, const float *values, fit_groups *out) {
    int count = grid->group_values;
    float squares[FIT_LANES] = {0}, unit[FIT_LANES];
    out->grid = grid;
    EACH_LANE(lane) for (int i = 0; i < count; i++) out->value[i][lane] = values[lane * count + i];
    for (int i = 0; i < count; i++)
        EACH_LANE(lane) squares[lane] += out->value[i][lane] * out->value[i][lane];
    EACH_LANE(lane) unit[lane] = inverse(sqrtf(squares[lane] / (float)count));
    /* A large weight tends to meet a large input, so its error counts for more. */
    for (int i = 0; i < count; i++)
        EACH_LANE(lane) out->weight[i][lane] = 1 + fabsf(out->value[i][lane]) * unit[lane];
}

static sums add_up(const fit_groups *groups, const fit *line) {
    float low = (float)groups->grid->low, high = (float)groups->grid->high, per_step[FIT_LANES];
    sums total = {{0}};
    EACH_LANE(lane) per_step[lane] = inverse(line->scale[lane]);
    for (int i = 0; i < groups->grid->group_values; i++) EACH_LANE(lane) {
            float above = groups->value[i][lane] - line->offset[lane];
            float q = nearest_code(above * per_step[lane], low, high);
            float r = above - q * line->scale[lane];
            float wq = groups->weight[i][lane] * q, wr = groups->weight[i][lane] * r;
            total.q[lane] += wq;
            total.qq[lane] += wq * q;
            total.r[lane] += wr;
            total.rq[lane] += wr * q;
            total.rr[lane] += wr * r;
        }
    return total;
}

void fit_measure(const fit_groups *groups, fit *line) {
    sums total = add_up(groups, line);
    EACH_LANE(lane) line->error[lane] = total.rr[lane];
}

/* Keeps the codes that `line` gives, and moves it to their least-squares fit. */
static void improve(const fit_groups *groups, const float *weights, fit *line) {
    sums t = add_up(groups, line);
    EACH_LANE(lane) {
        float spread = weights[lane] * t.qq[lane] - t.q[lane] * t.q[lane];
        float more_scale = t.rq[lane] * inverse(t.qq[lane]), more_offset = 0;
        if (groups->grid->low == 0 && spread > 1) {
            float slope = (weights[lane] * t.rq[lane] - t.q[lane] * t.r[lane]) / spread;
            float lift = (t.r[lane] - slope * t.q[lane]) / weights[lane];
            if (line->offset[lane] + lift <= 0) more_scale = slope, more_offset = lift;
        }
        line->scale[lane] += more_scale;
        line->offset[lane] += more_offset;
        line->error[lane] = t.rr[lane] - more_scale * t.rq[lane] - more_offset * t.r[lane];
    }
}

void fit_search(const fit_groups *groups, fit *out) {
    const fit_grid *grid = groups->grid;
    float least[FIT_LANES] = {0}, most[FIT_LANES] = {0}, weights[FIT_LANES] = {0};
    for (int i = 0; i < grid->group_values; i++) EACH_LANE(lane) {
            least[lane] = smaller(least[lane], groups->value[i][lane]);
            most[lane] = larger(most[lane], groups->value[i][lane]);
            weights[lane] += groups->weight[i][lane];
        }
    for (int trial = 0; trial < grid->trials; trial++) {
        float extra = grid->first + (float)trial * grid->step;
        fit line = {{0}};
        if (grid->low == 0) EACH_LANE(lane) {
                line.scale[lane] = (most[lane] - least[lane]) / ((float)grid->high + extra);
                line.offset[lane] = smaller(least[lane] + line.scale[lane] * extra / 2, 0);
            }
        else /* The value furthest from 0 takes the negative end, which has one code more. */
            EACH_LANE(lane)
            line.scale[lane] =
                (most[lane] > -least[lane] ? most[lane] : least[lane]) / ((float)grid->low - extra);
        improve(groups, weights, &line);
        EACH_LANE(lane) {
            if (trial > 0 && line.error[lane] >= out->error[lane]) continue;
            out->scale[lane] = line.scale[lane];
            out->offset[lane] = line.offset[lane];
            out->error[lane] = line.error[lane];
        }
    }
}

void fit_codes(const fit_groups *groups, const fit *line, int8_t *out) {
    int count = groups->grid->group_values, codes[FIT_MAX_GROUP][FIT_LANES];
    float low = (float)groups->grid->low, high = (float)groups->grid->high, per_step[FIT_LANES];
    EACH_LANE(lane) per_step[lane] = inverse(line->scale[lane]);
    for (int i = 0; i < count; i++)
        EACH_LANE(lane)
        codes[i][lane] = (int)nearest_code(
            (groups->value[i][lane] - line->offset[lane]) * per_step[lane], low, high);
    EACH_LANE(lane) for (int i = 0; i < count; i++) out[lane * count + i] = (int8_t)codes[i][lane];
}

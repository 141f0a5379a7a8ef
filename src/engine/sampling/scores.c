#include "engine/sampling/scores.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>
#include <string.h>

/* The compiler's own vectors: SSE2 or NEON, with the same bits on both. */
enum { LANES = 4 };
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));

/* A million tokens this many nats below the best add under 1e-7 to the mass. */
static const float NEGLIGIBLE = 30;

static floats load(const float *from) {
    floats lanes;
    memcpy(&lanes, from, sizeof lanes);
    return lanes;
}

/* Compilers turn this loop into one instruction. */
static floats higher(floats a, floats b) {
    floats lanes;
    for (int i = 0; i < LANES; i++) lanes[i] = MAX(a[i], b[i]);
    return lanes;
}

static float lane_sum(floats lanes) { return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]); }

/* exp(x) for x from -80 to 0, as 2^n * exp(r) with |r| <= ln(2) / 2. */
static floats exponential(floats x) {
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    floats shifted = x * (float)M_LOG2E + rounder, n = shifted - rounder;
    floats r = x - n * 0x1.62ep-1F - n * (float)(M_LN2 - 0x1.62ep-1);
    floats tail = (r * (1.0F / 720) + 1.0F / 120) * r + 1.0F / 24;
    floats series = (((tail * r + 1.0F / 6) * r + 0.5F) * r + 1) * r + 1;
    return (floats)((words)series + ((words)shifted << 23));
}

bool scores_open(scores *row, int count, bough_error *error) {
    int blocks = DIVIDE_UP(count, SCORE_BLOCK), padded = blocks * SCORE_BLOCK;
    float *values = NEW_ARRAY(float, (size_t)padded + (size_t)blocks, error);
    if (!values) return false;
    for (int i = count; i < padded; i++) values[i] = -INFINITY;
    *row = (scores){values, values + padded, count, blocks};
    return true;
}

void scores_close(scores *row) {
    free(row->values);
    *row = (scores){0};
}

static void find_peak(scores *row, int block) {
    const float *values = row->values + block * SCORE_BLOCK;
    floats peak = load(values);
    for (int i = 0; i < SCORE_BLOCK; i += 2 * LANES)
        peak = higher(peak, higher(load(values + i), load(values + i + LANES)));
    float low_half = MAX(peak[0], peak[1]), high_half = MAX(peak[2], peak[3]);
    row->peaks[block] = MAX(low_half, high_half);
}

static bool all_finite(const float *values, int count) {
    words marks = {0}; /* zero times a number is zero, but times NaN or infinity it is NaN */
    int i = 0;
    for (; i + LANES <= count; i += LANES) marks |= (words)(load(values + i) * 0);
    float mark = lane_sum((floats)marks);
    for (; i < count; i++) mark += values[i] * 0;
    return mark == 0;
}

bool scores_load(scores *row, const float *logits, bough_error *error) {
    memcpy(row->values, logits, (size_t)row->count * sizeof *logits);
    if (!all_finite(row->values, row->count))
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "the model produced logits that are NaN or infinite: its weights are damaged, "
                    "or its activations overflow");
    for (int block = 0; block < row->blocks; block++) find_peak(row, block);
    return true;
}

void scores_set(scores *row, bough_token token, float value) {
    int block = token / SCORE_BLOCK;
    bool moves_peak = row->values[token] == row->peaks[block] || value > row->peaks[block];
    row->values[token] = value;
    if (moves_peak) find_peak(row, block);
}

void scores_keep(scores *row, const uint8_t *allowed) {
    for (int block = 0; block < row->blocks; block++, allowed += SCORE_BLOCK) {
        if (!memchr(allowed, 0, SCORE_BLOCK)) continue;
        float *restrict values = row->values + block * SCORE_BLOCK;
        for (int i = 0; i < SCORE_BLOCK; i++) {
            float value = values[i];
            values[i] = allowed[i] ? value : -INFINITY;
        }
        find_peak(row, block);
    }
}

scored_token scores_best(const scores *row) {
    int best = 0;
    for (int block = 1; block < row->blocks; block++)
        if (row->peaks[block] > row->peaks[best]) best = block;
    bough_token token = best * SCORE_BLOCK;
    while (row->values[token] != row->peaks[best]) token++;
    return (scored_token){token, row->peaks[best]};
}

static bool ranks_below(scored_token a, scored_token b) {
    return a.value < b.value || (a.value == b.value && a.token > b.token);
}

/* Replaces the root of a heap that has its lowest rank there. */
static void replace_lowest(scored_token *heap, int count, scored_token item) {
    int at = 0;
    for (int child = 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && ranks_below(heap[child + 1], heap[child])) child++;
        if (!ranks_below(heap[child], item)) break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

int scores_top(const scores *row, int wanted, scored_token *out) {
    for (int i = 0; i < wanted; i++) out[i] = (scored_token){0, -INFINITY};
    for (int block = 0; block < row->blocks; block++) {
        if (row->peaks[block] <= out[0].value) continue;
        for (bough_token token = block * SCORE_BLOCK; token < (block + 1) * SCORE_BLOCK; token++)
            if (row->values[token] > out[0].value)
                replace_lowest(out, wanted, (scored_token){token, row->values[token]});
    }
    for (int last = wanted - 1; last > 0; last--) {
        scored_token lowest = out[0];
        replace_lowest(out, last, out[last]);
        out[last] = lowest;
    }
    while (wanted > 0 && out[wanted - 1].value == -INFINITY) wanted--;
    return wanted;
}

double scores_mass(const scores *row, float best, float temperature, float floor) {
    float scale = 1 / temperature;
    double mass = 0;
    for (int block = 0; block < row->blocks; block++) {
        float peak = row->peaks[block];
        if (peak < floor || (peak - best) * scale < -NEGLIGIBLE) continue;
        floats sum = {0};
        for (int i = 0; i < SCORE_BLOCK; i += LANES) {
            floats values = load(row->values + block * SCORE_BLOCK + i);
            floats x = (values - best) * scale;
            words counts = (words)(values >= floor) & (words)(x >= -NEGLIGIBLE);
            sum += (floats)((words)exponential((floats)((words)x & counts)) & counts);
        }
        mass += lane_sum(sum);
    }
    return mass;
}

double scores_log_total(const scores *row) {
    float best = scores_best(row).value;
    return best + log(scores_mass(row, best, 1, -INFINITY));
}

#include "engine/sampling/scores.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/pool.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

/* The compiler's own vectors: SSE2 or NEON, with the same bits on both. */
enum { LANES = 4 };
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));

/* A task's logits stay in a core's first cache. A row of few tasks is not worth sharing. */
enum { TASK_BLOCKS = 32, FEWEST_TASKS = 16 };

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
    float *values = NEW_ARRAY(float, (size_t)padded + 2 * (size_t)blocks, error);
    if (!values) return false;
    for (int i = count; i < padded; i++) values[i] = -INFINITY;
    *row = (scores){values, values + padded, values + padded + blocks, count, blocks};
    return true;
}

void scores_close(scores *row) {
    free(row->values);
    *row = (scores){0};
}

void scores_share(scores *row, const backend *device) {
    if (device->threads > 1 && row->blocks >= FEWEST_TASKS * TASK_BLOCKS)
        row->workers = device->workers;
}

static int task_count(const scores *row) { return DIVIDE_UP(row->blocks, TASK_BLOCKS); }

static int end_block(const scores *row, int task) {
    return MIN((task + 1) * TASK_BLOCKS, row->blocks);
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

typedef struct {
    scores *row;
    const float *logits;
    atomic_bool damaged;
} load_job;

static void load_blocks(void *context, int index, int worker) {
    (void)worker;
    load_job *job = context;
    scores *row = job->row;
    int first = index * TASK_BLOCKS * SCORE_BLOCK;
    int count = MIN(TASK_BLOCKS * SCORE_BLOCK, row->count - first);
    memcpy(row->values + first, job->logits + first, (size_t)count * sizeof(float));
    if (!all_finite(row->values + first, count)) job->damaged = true;
    for (int block = index * TASK_BLOCKS; block < end_block(row, index); block++)
        find_peak(row, block);
}

bool scores_load(scores *row, const float *logits, bough_error *error) {
    load_job job = {row, logits};
    if (row->workers)
        pool_run(row->workers, task_count(row), load_blocks, &job);
    else
        for (int index = 0; index < task_count(row); index++) load_blocks(&job, index, 0);
    return !job.damaged ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "the model produced logits that are NaN or infinite: its weights are damaged, "
                "or its activations overflow");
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

typedef struct {
    const scores *row;
    float best, scale, floor;
} mass_job;

static inline bool has_mass(mass_job job, int block) {
    float peak = job.row->peaks[block];
    return !(peak < job.floor || (peak - job.best) * job.scale < -NEGLIGIBLE);
}

static inline float block_mass(mass_job job, int block) {
    floats sum = {0};
    for (int i = 0; i < SCORE_BLOCK; i += LANES) {
        floats values = load(job.row->values + block * SCORE_BLOCK + i);
        floats x = (values - job.best) * job.scale;
        words counts = (words)(values >= job.floor) & (words)(x >= -NEGLIGIBLE);
        sum += (floats)((words)exponential((floats)((words)x & counts)) & counts);
    }
    return lane_sum(sum);
}

static void weigh_blocks(void *context, int index, int worker) {
    (void)worker;
    const mass_job job = *(mass_job *)context;
    for (int block = index * TASK_BLOCKS; block < end_block(job.row, index); block++)
        if (has_mass(job, block)) job.row->masses[block] = block_mass(job, block);
}

/* Above a floor, few blocks count. Without one the threads weigh them, but the sum's order stays.
 */
double scores_mass(const scores *row, float best, float temperature, float floor) {
    mass_job job = {row, best, 1 / temperature, floor};
    bool shared = row->workers && floor <= -FLT_MAX;
    if (shared) pool_run(row->workers, task_count(row), weigh_blocks, &job);
    double mass = 0;
    for (int block = 0; block < row->blocks; block++)
        if (has_mass(job, block)) mass += shared ? row->masses[block] : block_mass(job, block);
    return mass;
}

double scores_log_total(const scores *row) {
    float best = scores_best(row).value;
    return best + log(scores_mass(row, best, 1, -INFINITY));
}

/* The encoders' kernels: the scalar set against double precision, the others against its bits. */
#include "../random.h"
#include "checks.h"

#include <math.h>
#include <string.h>

enum { MOST_KEYS = 300, MOST_SIZE = 96, MOST_WIDTH = 1153 };

static uint64_t seed = 3;
static const kernel_set *const *others;
static int other_count;

static void fill(float *values, int count, float range) {
    for (int i = 0; i < count; i++) values[i] = range * random_signed(&seed);
}

static void check_layer_norm(int width) {
    static float in[MOST_WIDTH], weights[MOST_WIDTH], bias[MOST_WIDTH], wanted[MOST_WIDTH],
        got[MOST_WIDTH];
    fill(in, width, 1);
    fill(weights, width, 2);
    fill(bias, width, 1);
    double mean = 0, variance = 0;
    for (int i = 0; i < width; i++) mean += (double)(in[i] += 20) / width;
    for (int i = 0; i < width; i++) variance += (in[i] - mean) * (in[i] - mean) / width;
    KERNELS_SCALAR.encoder->layer_norm(in, weights, bias, width, 0.01F, wanted);
    bool near = true;
    for (int i = 0; i < width; i++)
        near &=
            fabs((in[i] - mean) / sqrt(variance + 0.01) * weights[i] + bias[i] - wanted[i]) < 5e-5;
    expect(near, &KERNELS_SCALAR, "layer norm", "", width);
    for (int i = 0; i < other_count; i++) {
        memcpy(got, in, (size_t)width * sizeof *in);
        others[i]->encoder->layer_norm(got, weights, bias, width, 0.01F, got);
        expect(same_bits(got, wanted, (size_t)width * sizeof *got), others[i], "layer norm", "",
               width);
    }
}

static bool near_exact_attention(const segment_job *job, int lane) {
    double sum = 0, mixed[MOST_SIZE] = {0};
    for (int k = 0; k < job->count; k++) {
        double score = 0;
        for (int d = 0; d < job->size; d++)
            score += (double)job->queries[d * STRIP + lane] * job->keys[k * job->size + d];
        sum += exp(score);
        for (int d = 0; d < job->size; d++) mixed[d] += exp(score) * job->values[k * job->size + d];
    }
    for (int d = 0; d < job->size; d++)
        if (!(fabs(job->out[d * STRIP + lane] - mixed[d] / sum) < 1e-4)) return false;
    return true;
}

static void check_segment(int size, int count, float sharpness) {
    static float queries[MOST_SIZE * STRIP], keys[MOST_KEYS * MOST_SIZE],
        values[MOST_KEYS * MOST_SIZE], wanted[MOST_SIZE * STRIP], got[MOST_SIZE * STRIP];
    fill(queries, size * STRIP, sharpness);
    fill(keys, count * size, 1);
    fill(values, count * size, 1);
    segment_job job = {queries, keys, values, size, count, wanted};
    KERNELS_SCALAR.encoder->attend(&job);
    bool near = true;
    for (int lane = 0; lane < STRIP; lane++) near &= near_exact_attention(&job, lane);
    expect(near, &KERNELS_SCALAR, "segment", "", size);
    job.out = got;
    for (int i = 0; i < other_count; i++) {
        others[i]->encoder->attend(&job);
        expect(same_bits(got, wanted, (size_t)size * STRIP * sizeof *got), others[i], "segment", "",
               size);
    }
}

void check_encoder_kernels(const kernel_set *const *sets, int count) {
    others = sets;
    other_count = count;
    for (int width = 1; width <= MOST_WIDTH; width = 3 * width + 4) check_layer_norm(width);
    check_layer_norm(384);
    check_segment(8, 1, 1);
    check_segment(14, 4, 1);
    check_segment(32, MOST_KEYS, 20);
    check_segment(72, 97, 1);
    check_segment(MOST_SIZE, 15, 0.1F);
}

#include "backends/cpu/norm.h"

enum { COLUMNS = 16 };

/* Separate sums in a fixed order, which the compiler may then keep in vectors. */
float sum_of_squares(const float *values, int count) {
    float sums[COLUMNS] = {0}, sum = 0;
    int at = 0;
    for (; at + COLUMNS <= count; at += COLUMNS)
        for (int i = 0; i < COLUMNS; i++) sums[i] += values[at + i] * values[at + i];
    for (; at < count; at++) sum += values[at] * values[at];
    for (int i = 0; i < COLUMNS; i++) sum += sums[i];
    return sum;
}

float rms_scale(const float *values, int count, float epsilon) {
    return 1 / sqrtf(sum_of_squares(values, count) / (float)count + epsilon);
}

void scale_values(const float *in, float scale, const float *weights, int count, float *out) {
    if (weights)
        for (int i = 0; i < count; i++) out[i] = in[i] * scale * weights[i];
    else
        for (int i = 0; i < count; i++) out[i] = in[i] * scale;
}

void rms_norm(const float *in, const float *weights, int count, float epsilon, float *out) {
    scale_values(in, rms_scale(in, count, epsilon), weights, count, out);
}

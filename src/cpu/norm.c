#include "cpu/norm.h"

#include <math.h>

enum { COLUMNS = 16 };

void rms_norm(const float *in, const float *weights, int count, float epsilon, float *out) {
    /* Separate sums in a fixed order, which the compiler may then keep in vectors. */
    float sums[COLUMNS] = {0}, sum = 0;
    int at = 0;
    for (; at + COLUMNS <= count; at += COLUMNS)
        for (int i = 0; i < COLUMNS; i++) sums[i] += in[at + i] * in[at + i];
    for (; at < count; at++) sum += in[at] * in[at];
    for (int i = 0; i < COLUMNS; i++) sum += sums[i];
    float scale = 1 / sqrtf(sum / (float)count + epsilon);
    for (int i = 0; i < count; i++) out[i] = in[i] * scale * weights[i];
}

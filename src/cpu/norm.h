#pragma once

/* Small float functions that steps share. Their results do not depend on the kernel set. */
#include <math.h>

static inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

float sum_of_squares(const float *values, int count);
/* out = rms(in) * weights; `weights` may be NULL, and `out` may be `in`. */
void rms_norm(const float *in, const float *weights, int count, float epsilon, float *out);

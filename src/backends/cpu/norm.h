/* RMS norm and sigmoid, which steps share. Their results do not depend on the kernel set. */
#pragma once

#include <math.h>

static inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

float sum_of_squares(const float *values, int count);
/* out = rms(in) * weights; `weights` may be NULL, and `out` may be `in`. */
void rms_norm(const float *in, const float *weights, int count, float epsilon, float *out);
/* The two halves of rms_norm, for norming a row piece by piece. */
float rms_scale(const float *values, int count, float epsilon);
void scale_values(const float *in, float scale, const float *weights, int count, float *out);

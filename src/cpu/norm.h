#pragma once

/* out = rms(in) * weights; `out` may be `in`. */
void rms_norm(const float *in, const float *weights, int count, float epsilon, float *out);

/* What follows a matmul: its bias, activation and scale, and the gate of a feed-forward block. */
#pragma once

#include "backends/cpu/kernels/shared/head_kernels.h"

/* max(x, 0) - |x| Q(|x|), with the normal tail Q from Abramowitz and Stegun's formula 7.1.26 for
 * erf, which is good to 1.5e-7. */
INLINE vf vf_gelu(vf x) {
    static const float series[] = {-1.453152027F / 2, 1.421413741F / 2, -0.284496736F / 2,
                                   0.254829592F / 2};
    vf size = (vf)((vi)x & INT32_MAX), t = 1 / vf_fma(size, vf_all(0.231641888F), vf_all(1));
    vf sum = vf_all(1.061405429F / 2);
    EACH(i, 4) sum = vf_fma(sum, t, vf_all(series[i]));
    return vf_fma(-size * t, sum * weight_of(x * x * -0.5F), (vf)((vi)x & (x > 0)));
}

/* (1 + tanh u) / 2 is sigmoid(2u). */
INLINE vf vf_gelu_tanh(vf x) {
    vf twice = x * vf_fma(x * x, vf_all(0.0713548163F), vf_all(1.59576912F));
    return x / (vf_exp(vf_max(-vf_max(twice, vf_all(-60)), vf_all(-60))) + 1);
}

INLINE void finish_rows(activation activate, bool accumulate, finish_job job) {
    for (int r = 0; r < job.rows; r++, job.sums += STRIP, job.out += job.out_stride)
        for (int at = 0; at < STRIP; at += LANES) {
            vf x = vf_load(job.sums + at);
            if (job.bias) x += vf_load(job.bias + at);
            if (activate == ACTIVATE_GELU) x = vf_gelu(x);
            if (activate == ACTIVATE_GELU_TANH) x = vf_gelu_tanh(x);
            x *= job.scale;
            vf_store(job.out + at, accumulate ? vf_load(job.out + at) + x : x);
        }
}

static void finish(const finish_job *job) {
    if (job->activate == ACTIVATE_GELU)
        finish_rows(ACTIVATE_GELU, job->accumulate, *job);
    else if (job->activate == ACTIVATE_GELU_TANH)
        finish_rows(ACTIVATE_GELU_TANH, job->accumulate, *job);
    else if (job->accumulate)
        finish_rows(ACTIVATE_NONE, true, *job);
    else
        finish_rows(ACTIVATE_NONE, false, *job);
}

/* x * sigmoid(y) */
INLINE vf vf_times_sigmoid(vf x, vf y) {
    return x / (vf_exp(vf_max(-vf_max(y, vf_all(-87)), vf_all(-87))) + 1);
}

/* A NaN stays one, in every set. */
INLINE vf vf_at_most(vf x, float most) { return vf_select(x > most, vf_all(most), x); }

INLINE vf vf_gated(gate_kind kind, vf gate, vf up) {
    if (kind == GATE_SILU) return vf_times_sigmoid(gate, gate) * up;
    if (kind == GATE_GELU_TANH) return vf_gelu_tanh(gate) * up;
    vf clamped = vf_at_most(gate, 7);
    return vf_times_sigmoid(clamped, clamped * 1.702F) * (1 - vf_at_most(-vf_at_most(up, 7), 7));
}

INLINE void join_values(gate_kind kind, float *gate, const float *up, int count) {
    for (int i = 0; i < count; i += LANES)
        vf_store(gate + i, vf_gated(kind, vf_load(gate + i), vf_load(up + i)));
}

static void join_gate(gate_kind kind, float *gate, const float *up, int count) {
    switch (kind) {
    case GATE_SILU: join_values(GATE_SILU, gate, up, count); break;
    case GATE_GELU_TANH: join_values(GATE_GELU_TANH, gate, up, count); break;
    case GATE_CLAMPED_SILU: join_values(GATE_CLAMPED_SILU, gate, up, count); break;
    }
}

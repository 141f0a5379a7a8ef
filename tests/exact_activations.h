/* The functions of plan/activation.h, from their definitions and in double precision. */
#pragma once

#include "plan/activation.h"

#include <math.h>

static inline double exact_sigmoid(double x) { return 1 / (1 + exp(-x)); }

static inline double exact_activation(activation kind, double x) {
    if (kind == ACTIVATE_NONE) return x;
    if (kind == ACTIVATE_GELU) return x * (1 + erf(x / sqrt(2))) / 2;
    return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
}

static inline double exact_gating(gate_kind kind, double gate, double up) {
    if (kind == GATE_SILU) return gate * exact_sigmoid(gate) * up;
    if (kind == GATE_GELU_TANH) return exact_activation(ACTIVATE_GELU_TANH, gate) * up;
    double clamped = fmin(gate, 7);
    return clamped * exact_sigmoid(1.702 * clamped) * (fmax(-7, fmin(up, 7)) + 1);
}

/* The functions that follow a matmul. */
#pragma once

/* GELU is x * Phi(x), with the normal distribution's Phi or with its approximation by tanh. */
typedef enum { ACTIVATE_NONE, ACTIVATE_GELU, ACTIVATE_GELU_TANH } activation;

/* How a gated feed-forward block joins its gate matrix's output, g, and its up matrix's, u. */
typedef enum {
    GATE_SILU,      /* SwiGLU: g * sigmoid(g) * u */
    GATE_GELU_TANH, /* GeGLU: gelu(g) * u, with the approximation by tanh */
    /* gpt-oss's SwiGLU: g * sigmoid(1.702 g) * (u + 1), once g is at most 7 and u within 7 of 0 */
    GATE_CLAMPED_SILU,
} gate_kind;

/* A model as a back end sees it: a flat list of coarse, fused steps over a few buffers. */
#pragma once

#include "format/checkpoint.h"

/* A buffer holds one F32 vector for each row of the batch. */
typedef enum {
    BUFFER_RESIDUAL,
    BUFFER_BRANCH, /* what a block adds to the residual, where that is not added at once */
    BUFFER_INNER,
    /* Attention */
    BUFFER_QUERY,
    BUFFER_KEY,
    BUFFER_VALUE,
    BUFFER_ATTEND_GATE,
    BUFFER_ATTENDED,
    /* DeltaNet */
    BUFFER_MIXED, /* queries, keys and values before the convolution */
    BUFFER_DECAY,
    BUFFER_STRENGTH,
    BUFFER_RECUR_GATE,
    BUFFER_RECURRED,
    /* Experts */
    BUFFER_ROUTES,
    BUFFER_SHARED_GATE,
    BUFFER_LOGITS,
    BUFFER_COUNT
} buffer_id;

/* 1 + an index into the plan's weights, so that a zeroed field means "none". */
typedef int weight_id;

enum { MAX_PRODUCTS = 4 };

/* out = matrix * input + bias, or out += the same. */
typedef struct {
    weight_id matrix, bias;
    buffer_id out;
    bool accumulate;
    float scale, cap; /* if cap is not 0, each output x becomes cap * tanh(scale * x / cap) */
} product;

typedef enum {
    STEP_EMBED,      /* RESIDUAL = table[token] */
    STEP_PROJECT,    /* each product of norm(in) */
    STEP_GATED,      /* products[0].out = silu(products[0]) * products[1], both of norm(in) */
    STEP_ATTEND,     /* norm and rotate QUERY and KEY, store KEY and VALUE, attend into ATTENDED */
    STEP_RECUR,      /* Gated DeltaNet, from its four buffers into RECURRED */
    STEP_EXPERTS,    /* RESIDUAL += the experts that ROUTES picks + sigmoid(SHARED_GATE) * BRANCH */
    STEP_ADD_NORMED, /* RESIDUAL += norm(BRANCH) */
    STEP_SELECT,     /* RESIDUAL and one more buffer keep only the rows that want logits */
} step_kind;

typedef struct {
    weight_id table;
    bool normed; /* RMS norm with no weights */
} embed_step;

typedef struct {
    buffer_id in;
    weight_id norm; /* RMS norm weights; without them the input is used as it is */
    int count;
    product products[MAX_PRODUCTS];
} project_step;

typedef struct {
    bool sliding;
    int kv_layer;                   /* counted among the sliding layers, or among the others */
    weight_id query_norm, key_norm; /* RMS norm of each head, before the rotation */
    bool rotated, gated;            /* gated: ATTENDED is multiplied by sigmoid(ATTEND_GATE) */
} attend_step;

/* For each value head: decay = exp(rate * softplus(DECAY + rate_bias)), strength =
 * sigmoid(STRENGTH); S = decay * S; S += strength * (v - S k) k'; out = norm(S q) * silu(gate). */
typedef struct {
    int layer;             /* counted among the recurrent layers */
    weight_id convolution; /* [channel][tap] */
    weight_id rate, rate_bias, norm;
} recur_step;

/* Each expert is down(silu(gate(n)) * up(n)), with n = norm(RESIDUAL). A row's experts are weighted
 * by a softmax over their own routes, and added from the likeliest down. */
typedef struct {
    weight_id norm, gate, up, down;
} experts_step;

typedef struct {
    weight_id norm;
    float epsilon;
} add_normed_step;

typedef struct {
    step_kind kind;
    union {
        embed_step embed;
        project_step project; /* STEP_GATED too */
        attend_step attend;
        recur_step recur;
        experts_step experts;
        add_normed_step add_normed;
        buffer_id selected;
    };
} step;

typedef struct {
    const tensor *source; /* valid only while the checkpoint is open */
    weight_type type;     /* in memory: a table is widened to F32 */
    int matrices;         /* stacked in the tensor; 0 for a vector or a small table */
} plan_weight;

typedef struct {
    step *steps;
    plan_weight *weights;
    size_t step_count, weight_count;
    int widths[BUFFER_COUNT];
    int kv_layers, sliding_layers, recurrent_layers;
    int heads, kv_heads, head_size, window;
    float norm_epsilon, attention_scale;
    rope_config rope;
    recurrent_config recurrent;
    expert_config experts;
} plan;

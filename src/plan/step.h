/* A model as a back end sees it: a flat list of coarse, fused steps over a few buffers. */
#pragma once

#include "format/checkpoint.h"

/* A buffer holds one F32 vector for each row of the batch. */
typedef enum {
    BUFFER_RESIDUAL,
    BUFFER_QUERY,
    BUFFER_KEY,
    BUFFER_VALUE,
    BUFFER_ATTENDED,
    BUFFER_INNER,
    BUFFER_LOGITS,
    BUFFER_COUNT
} buffer_id;

/* 1 + an index into the plan's weights, so that a zeroed field means "none". */
typedef int weight_id;

enum { MAX_PRODUCTS = 3 };

/* out = matrix * input + bias, or out += the same. */
typedef struct {
    weight_id matrix, bias;
    buffer_id out;
    bool accumulate;
} product;

typedef enum {
    STEP_EMBED,   /* RESIDUAL = table[token] */
    STEP_PROJECT, /* each product of norm(in) */
    STEP_GATED,   /* products[0].out = silu(products[0]) * products[1], both of norm(in) */
    STEP_ATTEND,  /* norm and rotate QUERY and KEY, store KEY and VALUE, attend into ATTENDED */
    STEP_SELECT,  /* RESIDUAL and ATTENDED keep only the rows that want logits */
} step_kind;

typedef struct {
    weight_id table;
} embed_step;

typedef struct {
    buffer_id in;
    weight_id norm; /* RMS norm weights; without them the input is used as it is */
    int count;
    product products[MAX_PRODUCTS];
} project_step;

typedef struct {
    int kv_layer;
    weight_id query_norm, key_norm; /* RMS norm of each head, before the rotation */
} attend_step;

typedef struct {
    step_kind kind;
    union {
        embed_step embed;
        project_step project; /* STEP_GATED too */
        attend_step attend;
    };
} step;

typedef struct {
    const tensor *source; /* valid only while the checkpoint is open */
    weight_type type;     /* in memory: a vector is widened to F32 */
    bool is_matrix;
} plan_weight;

typedef struct {
    step *steps;
    plan_weight *weights;
    size_t step_count, weight_count;
    int widths[BUFFER_COUNT];
    int kv_layers, heads, kv_heads, head_size;
    float norm_epsilon, attention_scale;
    rope_config rope;
} plan;

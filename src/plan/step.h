/* A model as a back end sees it: a flat list of coarse, fused steps over a few buffers. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "plan/activation.h"
#include "plan/kv_group.h"

/* A buffer holds one F32 vector for each row of the batch. A step may use only the start of each:
 * a matrix goes by its own shape, and attention by its group's. */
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
    BUFFER_CONV_INPUT, /* queries, keys and values before the convolution */
    BUFFER_DECAY,
    BUFFER_BETA,
    BUFFER_DELTANET_GATE,
    BUFFER_RECURRED,
    /* MoE */
    BUFFER_ROUTES,
    BUFFER_SHARED_GATE,
    /* Speculative decoding */
    BUFFER_HIDDEN_STATES, /* an output of the pass, which a drafter reads */
    BUFFER_FEATURES,      /* an input of the pass, beside its tokens */
    BUFFER_PREPARED,      /* a product's input that other steps have put together */
    BUFFER_KERNELS,       /* each row's own part of a convolution */
    /* Encoders */
    BUFFER_MERGED,  /* several rows side by side */
    BUFFER_ADAPTED, /* this and the next: the inner layers of what follows a merge */
    BUFFER_ADAPTED_AGAIN,
    BUFFER_LOGITS,
    BUFFER_COUNT
} buffer_id;

/* 1 + an index into the plan's weights, so that a zeroed field means "none". */
typedef int weight_id;

enum { MAX_PRODUCTS = 4 };

/* One matmul. Its fields combine freely and apply in the order below; any that is 0 is left out. */
typedef struct {
    weight_id matrix, bias; /* x = matrix * input + bias */
    activation activate;    /* x = activate(x) */
    float scale;            /* x = scale * x */
    float cap;              /* x = cap * tanh(x / cap) */
    bool accumulate;        /* out += x, and not out = x */
    buffer_id out;
} product;

typedef enum {
    STEP_EMBED,      /* RESIDUAL = table[token], or the row's own embedding */
    STEP_PROJECT,    /* each product of norm(in) */
    STEP_GATED,      /* a gate product and an up product of norm(in), joined into one output */
    STEP_ATTEND,     /* norm and rotate QUERY and KEY, store KEY and VALUE, attend into ATTENDED */
    STEP_DELTANET,   /* Gated DeltaNet, from its four buffers into RECURRED */
    STEP_MOE,        /* RESIDUAL += the experts that ROUTES picks, and any shared expert */
    STEP_ADD_NORMED, /* RESIDUAL += norm(BRANCH) */
    STEP_SELECT,     /* RESIDUAL and one more buffer keep only the rows that want logits */
    STEP_COPY,       /* out[offset...] = norm(in) */
    STEP_STORE,      /* STEP_ATTEND for KEY and VALUE alone */
    STEP_CONVOLVE, /* out = or += a convolution of BRANCH along each row's ancestors in the batch */
    /* Only in encoders, which plan/encoder.h describes. */
    STEP_LAYER_NORM,     /* out = (in - mean) / sqrt(variance + epsilon) * weights + bias */
    STEP_KEEP,           /* rotate QUERY and KEY; keep them and VALUE for ENCODER_ATTEND */
    STEP_ENCODER_ATTEND, /* each kept query attends to its segment, into ATTENDED */
    STEP_MERGE, /* each run of rows becomes one: MERGED has them all, RESIDUAL their mean */
} step_kind;

typedef struct {
    weight_id table; /* 0: every row brings its embedding */
    bool normed;     /* RMS norm with no weights */
    float scale;     /* 0: none */
} embed_step;

typedef struct {
    buffer_id in;
    weight_id norm; /* RMS norm weights; without them the input is used as it is */
    int count;
    product products[MAX_PRODUCTS];
    /* STEP_GATED has two products, the gate and then up. They have the same `out`, and do not
     * accumulate. */
    gate_kind gating;
} project_step;

typedef struct {
    int group, kv_layer;            /* its KV group, and its place among that group's layers */
    int first_key;                  /* no row sees a position below it */
    weight_id query_norm, key_norm; /* RMS norm of each head, before the rotation */
    bool gated;                     /* ATTENDED is multiplied by sigmoid(ATTEND_GATE) */
    bool two_way; /* a sequence's rows are a chain, and each also sees those after it */
} attend_step;

/* For each value head: decay = exp(rate * softplus(DECAY + rate_bias)) and beta = sigmoid(BETA).
 * Then S = decay * S; S += beta * (v - S k) k'; out = norm(S q) * silu(gate). */
typedef struct {
    int layer;             /* counted among the recurrent layers */
    weight_id convolution; /* [channel][tap] */
    weight_id rate, rate_bias, norm;
} deltanet_step;

/* The weight of each expert that a row has chosen, from the router's logits in ROUTES. */
typedef enum {
    ROUTE_SOFTMAX_OF_CHOSEN,
    ROUTE_SOFTMAX_OF_ALL, /* the chosen experts' weights then sum to less than 1 */
    ROUTE_SIGMOID,        /* its sigmoid / (the sum of the chosen experts' sigmoids + 1e-20) */
} routing_rule;

/* Earlier steps compute a shared expert, into BRANCH. */
typedef enum {
    SHARED_NONE,
    SHARED_UNGATED, /* BRANCH is added */
    SHARED_GATED,   /* sigmoid(SHARED_GATE) * BRANCH is added */
} shared_expert;

/* Each expert is down(gating(gate(n), up(n))), with n = norm(RESIDUAL). A row chooses the experts
 * with the highest logits, the lower expert winning a tie, and adds them from the highest down. */
typedef struct {
    weight_id norm, gate, up, down;
    weight_id gate_bias, up_bias, down_bias; /* optional tables, with a row for each expert */
    gate_kind gating;
    routing_rule routing;
    /* Optional, for ROUTE_SIGMOID: the choice, but not the weights, goes by sigmoid + this. */
    weight_id selection_bias;
    float scale; /* of the chosen experts' weights, and not of the shared expert; 0: none */
    shared_expert shared;
} moe_step;

typedef struct {
    weight_id norm;
    float epsilon;
} add_normed_step;

typedef struct {
    buffer_id in, out;
    int offset;
    weight_id norm; /* as in a project_step */
} copy_step;

/* The row `tap` steps up the path has, in channel c, the weight base[side][tap][c] +
 * KERNELS[side][tap][c / group]. Committed positions count as zero. */
typedef struct {
    weight_id base;
    int side, taps, group;
    buffer_id out; /* RESIDUAL is added to; any other buffer is overwritten */
} convolve_step;

typedef struct {
    buffer_id in, out; /* of one width; they may be the same */
    weight_id weights, bias;
    float epsilon;
} layer_norm_step;

typedef struct {
    int view;     /* which of the job's sets of segments */
    bool rotated; /* whether KEEP applies RoPE */
} encoder_attend_step;

/* Channel c of a run's row k goes to MERGED[k * width + c], or if interleaved, to [c * rows + k].
 */
typedef struct {
    int rows;
    bool interleaved;
} merge_step;

typedef struct {
    step_kind kind;
    union {
        embed_step embed;
        project_step project; /* STEP_GATED too */
        attend_step attend;
        deltanet_step deltanet;
        moe_step moe;
        add_normed_step add_normed;
        buffer_id selected;
        copy_step copy;
        convolve_step convolve;
        layer_norm_step layer_norm;
        encoder_attend_step attention; /* STEP_KEEP too */
        merge_step merge;
    };
    /* Its layer, from 0, or -1 outside the layers. Only RESIDUAL passes from one to the next. */
    int layer;
    unsigned skipped; /* bit k: passes of kind k leave it out */
    bool waits;       /* it starts an encoder's stage, as ENCODER_ATTEND and MERGE always do */
} step;

typedef struct {
    const tensor *source; /* valid only while the checkpoint is open; may be NULL if on_host */
    weight_type type;     /* in memory: a table is widened to F32 */
    int matrices;         /* stacked in the tensor; 0 for a vector or a small table */
    bool on_host;         /* no step reads it, and a back end does not load it */
    /* If not 0, this weight is shared with the model that the plan runs beside, and this is its id
     * there. The rows in the gap are left out. gap_start and gap_rows are multiples of GAP_UNIT. */
    weight_id borrowed;
    int gap_start, gap_rows;
} plan_weight;

enum { GAP_UNIT = 256 };

static inline bool weight_is_loaded(const plan_weight *weight) {
    return !weight->on_host && !weight->borrowed;
}

typedef struct {
    step *steps;
    plan_weight *weights;
    size_t step_count, weight_count;
    int widths[BUFFER_COUNT];
    kv_group groups[MAX_KV_GROUPS];
    rope_config ropes[MAX_KV_GROUPS];
    int group_count, rope_count;
    int recurrent_layers;
    float norm_epsilon;
    recurrent_config recurrent;
    expert_config experts;
    kv_types kv; /* F16 unless whoever loads the plan chooses others */
    struct {
        int most_rows; /* the most rows in a job; 0 unless the plan is an encoder's */
        buffer_id output;
        int heads, head_size; /* of queries, keys and values alike */
        float attention_scale;
        /* For text, on the host: RESIDUAL starts as tokens[token] + types[0] + positions[place]. */
        weight_id tokens, types, positions;
    } encoder;
} plan;

/* The factor that a step's `scale` field stands for. */
static inline float scale_or_one(float scale) { return scale != 0 ? scale : 1; }

static inline bool plan_is_encoder(const plan *steps) { return steps->encoder.most_rows > 0; }

static inline bool plan_is_quantised(const plan *steps) {
    for (size_t i = 0; i < steps->weight_count; i++)
        if (!type_is_float(steps->weights[i].type)) return true;
    return false;
}

/* Series of trials that combine the fields of a product, of a gated step and of an MoE step. A
 * series is named with its weight type, as in "gates:Q8_0". */
#pragma once

#include "trial.h"

#include "base/numbers.h"

enum {
    OUTPUTS = 45, /* a whole strip and a part of one */
    ACTIVATIONS = ACTIVATE_GELU_TANH + 1,
    GATE_KINDS = GATE_CLAMPED_SILU + 1,
    SHARED_KINDS = SHARED_GATED + 1,
};

/* Multiples of `unit`, up to 8 of them either way. */
static inline weight_id add_table(trial *self, int rows, int columns, float unit) {
    weight_id id = add_weight(&self->made, TYPE_F32, 0, rows, columns);
    for (int i = 0; i < rows * columns; i++)
        ((float *)self->made.tensors[id - 1].bytes)[i] =
            unit * (float)(random_below(&seed, 17) - 8);
    return id;
}

/* A trial has every choice of bias, cap and activation, and the series every choice of the other
 * two fields. Its last step is an embedding, with or without a norm and a scale. */
static inline void plan_products(trial *self, const weight_type *types, int index) {
    int columns = whole_blocks(types, 20);
    add_buffer(self, BUFFER_RESIDUAL, columns, 0);
    project_step *projection = NULL;
    for (int i = 0; i < 4 * ACTIVATIONS; i++) {
        if (i % MAX_PRODUCTS == 0)
            projection = add_projection(self, STEP_PROJECT, BUFFER_RESIDUAL, 0);
        add_buffer(self, BUFFER_BRANCH + i, OUTPUTS, 0);
        product *made = add_product(self, projection, *types, BUFFER_BRANCH + i);
        made->bias = i & 1 ? add_vector(self, OUTPUTS) : 0;
        made->cap = i & 2 ? 1.5F : 0;
        made->activate = i / 4;
        made->scale = index & 1 ? -0.22F : 0;
        made->accumulate = index & 2;
    }
    embed_step embed = {.table = add_matrices(self, *types, 1, 40, columns),
                        .normed = index & 2,
                        .scale = index & 1 ? 12 : 0};
    add_embedding(self, embed, 40);
    self->tokens[3] = -1;
}

/* One kind of gate: with plain products, with scales that reach any clamp, and with every field. */
static inline void plan_gates(trial *self, const weight_type *types, int index) {
    static const product FIELDS[][2] = {
        {{0}, {0}},
        {{.scale = 5}, {.scale = 4}},
        {{.bias = true, .activate = ACTIVATE_GELU, .scale = -2, .cap = 3},
         {.bias = true, .activate = ACTIVATE_GELU_TANH, .cap = 2}}};
    add_buffer(self, BUFFER_RESIDUAL, whole_blocks(types, 20), 0);
    for (int i = 0; i < (int)COUNT_OF(FIELDS); i++) {
        add_buffer(self, BUFFER_INNER + i, OUTPUTS, 0);
        project_step *gated = add_projection(self, STEP_GATED, BUFFER_RESIDUAL, 0);
        gated->gating = index;
        for (int side = 0; side < 2; side++) {
            product *made = add_product(self, gated, *types, BUFFER_INNER + i);
            product fields = FIELDS[i][side];
            fields.matrix = made->matrix;
            fields.out = made->out;
            if (fields.bias) fields.bias = add_vector(self, OUTPUTS);
            *made = fields;
        }
    }
}

/* Logits with many ties. Those of two rows are too far out for a naive exponential in floats. */
static inline void add_routes(trial *self, int experts) {
    add_buffer(self, BUFFER_ROUTES, experts, 0);
    for (int i = 0; i < ROWS * experts; i++) {
        float offset = i < experts ? -200 : i < 2 * experts ? 200 : 0;
        self->before[BUFFER_ROUTES][i] = offset + (float)(random_below(&seed, 13) - 6) / 2;
    }
}

/* Every routing rule, the sigmoid also with a selection bias, meets every kind of shared expert and
 * of gate. Biases and the scale take turns. One trial has rows too wide to be summed at once. */
static inline void plan_routing(trial *self, const weight_type *types, int index) {
    bool wide = index == SHARED_GATED;
    int rule = index / SHARED_KINDS, count = wide ? 3 : 37, used = wide ? 2 : 5;
    int hidden = whole_blocks(types, wide ? 1030 : 38), width = whole_blocks(types, wide ? 5 : 35);
    self->made.model.experts = (expert_config){.count = count, .used = used, .width = width};
    moe_step moe = {.norm = add_vector(self, hidden),
                    .gating = (index + rule) % GATE_KINDS,
                    .routing = MIN(rule, ROUTE_SIGMOID),
                    .scale = index % 4 >= 2 ? 1.8F : 0,
                    .shared = index % SHARED_KINDS};
    moe.gate = add_matrices(self, *types, count, width, hidden);
    moe.up = add_matrices(self, *types, count, width, hidden);
    moe.down = add_matrices(self, *types, count, hidden, width);
    if (index % 2 == 0) {
        moe.gate_bias = add_table(self, count, width, 1);
        moe.up_bias = add_table(self, count, width, 1);
        moe.down_bias = add_table(self, count, hidden, 1);
    }
    if (rule > ROUTE_SIGMOID) moe.selection_bias = add_table(self, 1, count, 0.125F);
    add_buffer(self, BUFFER_RESIDUAL, hidden, moe.norm);
    add_routes(self, count);
    if (moe.shared != SHARED_NONE) add_buffer(self, BUFFER_BRANCH, hidden, 0);
    if (moe.shared == SHARED_GATED) add_buffer(self, BUFFER_SHARED_GATE, 1, 0);
    add_step(&self->made, (step){STEP_MOE, .moe = moe});
}

typedef struct {
    const char *name;
    int count;
    void (*plan)(trial *self, const weight_type *types, int index);
} trial_series;

static inline const trial_series *find_series(const char *word) {
    static const trial_series ALL[] = {{"products:", 4, plan_products},
                                       {"gates:", GATE_KINDS, plan_gates},
                                       {"routing:", 4 * SHARED_KINDS, plan_routing}};
    for (size_t i = 0; i < COUNT_OF(ALL); i++)
        if (starts(word, ALL[i].name)) return &ALL[i];
    return NULL;
}

/* NULL past the last of the series. */
static inline trial *field_trial(const char *word, int index) {
    const trial_series *series = find_series(word);
    need(series || FAIL(&failure, BOUGH_INVALID, "no such series: %s", word));
    if (index == series->count) return NULL;
    weight_type types[MAX_PRODUCTS];
    read_types(word + strlen(series->name), types);
    trial *self = trial_open();
    series->plan(self, types, index);
    return self;
}

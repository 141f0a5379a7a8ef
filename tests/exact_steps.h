/* A trial's steps as plan/step.h defines them, a row at a time and in double precision. */
#pragma once

#include "exact_activations.h"
#include "trial.h"

enum { MOST_EXACT_WIDTH = 1280 };

typedef struct {
    const plan *model;
    float *weights[MOST_WEIGHTS + 1]; /* decoded, by weight_id; NULL for none */
    double buffers[BUFFER_COUNT][MOST_EXACT_WIDTH];
} exact_row;

static inline void exact_norm(const exact_row *row, buffer_id in, const float *weights,
                              double *out) {
    int width = row->model->widths[in];
    const double *values = row->buffers[in];
    double squares = 0;
    for (int i = 0; i < width; i++) squares += values[i] * values[i];
    double root = sqrt(squares / width + row->model->norm_epsilon);
    for (int i = 0; i < width; i++) out[i] = values[i] / root * (weights ? weights[i] : 1);
}

/* `output` counts on through a stack of matrices, and through their biases. */
static inline double exact_output(const exact_row *row, weight_id matrix, weight_id bias,
                                  int output, const double *in) {
    int64_t columns = row->model->weights[matrix - 1].source->columns;
    const float *weights = row->weights[matrix] + output * columns;
    double sum = bias ? row->weights[bias][output] : 0;
    for (int i = 0; i < columns; i++) sum += weights[i] * in[i];
    return sum;
}

static inline double exact_product(const exact_row *row, const product *how, int output,
                                   const double *in) {
    double x =
        exact_activation(how->activate, exact_output(row, how->matrix, how->bias, output, in));
    if (how->scale != 0) x *= how->scale;
    return how->cap != 0 ? how->cap * tanh(x / how->cap) : x;
}

static inline void exact_projection(exact_row *row, const project_step *projection, bool gated) {
    double in[MOST_EXACT_WIDTH];
    memcpy(in, row->buffers[projection->in], sizeof in);
    if (projection->norm) exact_norm(row, projection->in, row->weights[projection->norm], in);
    for (int i = 0; i < (gated ? 1 : projection->count); i++) {
        const product *how = &projection->products[i];
        double *out = row->buffers[how->out];
        for (int o = 0; o < row->model->widths[how->out]; o++) {
            double x = exact_product(row, how, o, in);
            if (gated) x = exact_gating(projection->gating, x, exact_product(row, how + 1, o, in));
            out[o] = how->accumulate ? out[o] + x : x;
        }
    }
}

/* An expert is chosen if fewer than `used` others come before it. */
static inline bool exact_is_chosen(const exact_row *row, const moe_step *moe, int expert) {
    const double *logits = row->buffers[BUFFER_ROUTES];
    const float *bias = row->weights[moe->selection_bias];
    double own = bias ? exact_sigmoid(logits[expert]) + bias[expert] : logits[expert];
    int before = 0;
    for (int i = 0; i < row->model->experts.count; i++) {
        double other = bias ? exact_sigmoid(logits[i]) + bias[i] : logits[i];
        before += other > own || (other == own && i < expert);
    }
    return before < row->model->experts.used;
}

static inline double exact_score(const exact_row *row, const moe_step *moe, int expert) {
    double logit = row->buffers[BUFFER_ROUTES][expert];
    return moe->routing == ROUTE_SIGMOID ? exact_sigmoid(logit) : exp(logit);
}

static inline void exact_add_expert(exact_row *row, const moe_step *moe, int expert, double weight,
                                    const double *in) {
    int hidden = row->model->widths[BUFFER_RESIDUAL], width = row->model->experts.width;
    double inner[MOST_EXACT_WIDTH];
    for (int o = 0, at = expert * width; o < width; o++, at++)
        inner[o] = exact_gating(moe->gating, exact_output(row, moe->gate, moe->gate_bias, at, in),
                                exact_output(row, moe->up, moe->up_bias, at, in));
    for (int o = 0; o < hidden; o++)
        row->buffers[BUFFER_RESIDUAL][o] +=
            weight * exact_output(row, moe->down, moe->down_bias, expert * hidden + o, inner);
}

static inline void exact_experts(exact_row *row, const moe_step *moe) {
    int count = row->model->experts.count;
    double in[MOST_EXACT_WIDTH], total = moe->routing == ROUTE_SIGMOID ? 1e-20 : 0;
    exact_norm(row, BUFFER_RESIDUAL, row->weights[moe->norm], in);
    for (int i = 0; i < count; i++)
        if (moe->routing == ROUTE_SOFTMAX_OF_ALL || exact_is_chosen(row, moe, i))
            total += exact_score(row, moe, i);
    double scale = moe->scale != 0 ? moe->scale : 1;
    for (int i = 0; i < count; i++)
        if (exact_is_chosen(row, moe, i))
            exact_add_expert(row, moe, i, scale * exact_score(row, moe, i) / total, in);
    if (moe->shared == SHARED_NONE) return;
    double gate =
        moe->shared == SHARED_GATED ? exact_sigmoid(*row->buffers[BUFFER_SHARED_GATE]) : 1;
    for (int o = 0; o < row->model->widths[BUFFER_RESIDUAL]; o++)
        row->buffers[BUFFER_RESIDUAL][o] += gate * row->buffers[BUFFER_BRANCH][o];
}

static inline void exact_embedding(exact_row *row, const embed_step *embed, bough_token token) {
    int width = row->model->widths[BUFFER_RESIDUAL];
    double *out = row->buffers[BUFFER_RESIDUAL];
    for (int i = 0; i < width; i++) out[i] = row->weights[embed->table][token * width + i];
    if (embed->normed) exact_norm(row, BUFFER_RESIDUAL, NULL, out);
    for (int i = 0; embed->scale != 0 && i < width; i++) out[i] *= embed->scale;
}

static inline void exact_steps(exact_row *row, bough_token token) {
    for (size_t i = 0; i < row->model->step_count; i++) {
        const step *next = &row->model->steps[i];
        if (next->kind == STEP_MOE)
            exact_experts(row, &next->moe);
        else if (next->kind != STEP_EMBED)
            exact_projection(row, &next->project, next->kind == STEP_GATED);
        else if (token >= 0)
            exact_embedding(row, &next->embed, token);
    }
}

static inline outcome exact_outcome(const trial *self) {
    exact_row *row = allocate(1, sizeof *row);
    const plan *model = row->model = &self->made.model;
    for (size_t i = 0; i < model->weight_count; i++) {
        const held_tensor *held = &self->made.tensors[i];
        size_t values = (size_t)(held->shape.rows * held->shape.columns);
        row->weights[i + 1] = allocate(values, sizeof(float));
        blocks_decode(held->shape.type, held->bytes, values, row->weights[i + 1]);
    }
    outcome result = blank_outcome(self);
    for (int r = 0; r < ROWS; r++) {
        for (int id = 0; id < BUFFER_COUNT; id++)
            for (int i = 0, width = model->widths[id]; i < width; i++)
                row->buffers[id][i] = self->before[id][r * width + i];
        exact_steps(row, self->tokens[r]);
        for (int id = 0; id < BUFFER_COUNT; id++)
            for (int i = 0, width = model->widths[id]; i < width; i++)
                result.buffers[id][r * width + i] = (float)row->buffers[id][i];
    }
    for (size_t i = 0; i < model->weight_count; i++) free(row->weights[i + 1]);
    free(row);
    return result;
}

static inline float error_from_exact(const trial *self, const outcome *found) {
    outcome exact = exact_outcome(self);
    float worst = 0;
    for (int id = 0; id < BUFFER_COUNT; id++)
        worst = fmaxf(worst, worst_share(found->buffers[id], exact.buffers[id],
                                         ROWS * self->made.model.widths[id]));
    free_outcome(&exact);
    return worst;
}

#include "engine/speculative/acceptance_model.h"

#include <math.h>
#include <string.h>

/* The initial weights. They take the drafter's probability at face value, and expect a prompt
 * lookup match of 1, 4 and 32 tokens to continue 15%, 50% and 94% of the time. They expect a
 * grammar's longest token 82% of the time, or 95% if its text is forced. */
static const float FIRST_WEIGHTS[PROPOSERS][FEATURE_COUNT] = {
    // clang-format off
    /* one, drafter, noise, depth, match, share, votes, streak, forced, shorter, last */
    [BY_LOOKUP] =           {-1.7F, 0,    0.3F, 0, 1.3F,  1.2F, 0.2F, 1},
    [BY_LOOKUP_DOUBTED] =   {-4.5F, 0,    0.3F, 0, 1.5F,  1,    0,    1},
    [BY_DRAFTER] =          {0,     1,    0,    0, -0.5F, 0,    0,    0},
    [BY_BOTH] =             {0,     0.9F, 0,    0, 0.6F,  0.5F, 0,    0.5F},
    [BY_GRAMMAR] =          {1.5F,  0,    0,    0, 0,     0,    0,    0,    1.5F, -4.5F, -0.7F},
    [BY_GRAMMAR_SECONDED] = {2.5F,  0.4F, 0,    0, 0.5F,  0.3F, 0,    0,    1.5F, -3,    -0.5F},
    [AGAINST_GRAMMAR] =     {-2,    0.8F, 0.2F, 0, 0.8F,  0.5F, 0,    0.5F},
    // clang-format on
};

/* A weight's initial variance, and what each observation adds to it so that old observations
 * fade. */
static const float FIRST_VARIANCE = 0.1F, DRIFT = 2e-5F;

void acceptance_start(acceptance_model *table) {
    *table = (acceptance_model){0};
    for (proposer from = 0; from < PROPOSERS; from++) {
        memcpy(table->cases[from].weights, FIRST_WEIGHTS[from], sizeof FIRST_WEIGHTS[from]);
        for (feature i = 0; i < FEATURE_COUNT; i++)
            table->cases[from].covariance[i][i] = FIRST_VARIANCE;
        table->cases[from].covariance[FEATURE_ONE][FEATURE_ONE] = 1;
    }
}

static float dot(const float *a, const float *b) {
    float sum = 0;
    for (feature i = 0; i < FEATURE_COUNT; i++) sum += a[i] * b[i];
    return sum;
}

float acceptance_predict(const acceptance_model *table, const evidence *observed, float doubt) {
    return 1 / (1 + expf(doubt - dot(table->cases[observed->from].weights, observed->features)));
}

/* One step of an extended Kalman filter, which is Newton's method applied one observation at a
 * time. */
void acceptance_learn(acceptance_model *table, const evidence *observed, bool was_right) {
    float *weights = table->cases[observed->from].weights;
    float(*covariance)[FEATURE_COUNT] = table->cases[observed->from].covariance;
    float expected = acceptance_predict(table, observed, 0), slope = expected * (1 - expected),
          spread[FEATURE_COUNT];
    for (feature i = 0; i < FEATURE_COUNT; i++) spread[i] = dot(covariance[i], observed->features);
    float gain = 1 / (1 + slope * dot(spread, observed->features));
    for (feature i = 0; i < FEATURE_COUNT; i++) {
        weights[i] += ((float)was_right - expected) * gain * spread[i];
        for (feature j = 0; j < FEATURE_COUNT; j++)
            covariance[i][j] -= slope * gain * (spread[i] * spread[j]);
        if (covariance[i][i] < FIRST_VARIANCE) covariance[i][i] += DRIFT;
    }
}

void acceptance_save(const acceptance_model *table, double numbers[ACCEPTANCE_NUMBERS]) {
    for (proposer from = 0; from < PROPOSERS; from++)
        for (feature i = 0; i < FEATURE_COUNT; i++) *numbers++ = table->cases[from].weights[i];
}

/* A weight is brought to within a few standard deviations of its initial value, from where a few
 * dozen tokens can correct it. */
void acceptance_restore(acceptance_model *table, const double numbers[ACCEPTANCE_NUMBERS]) {
    acceptance_start(table);
    for (proposer from = 0; from < PROPOSERS; from++)
        for (feature i = 0; i < FEATURE_COUNT; i++) {
            float *weight = &table->cases[from].weights[i];
            double reach = 4 * sqrtf(table->cases[from].covariance[i][i]);
            *weight = (float)fmin(fmax(*numbers++, *weight - reach), *weight + reach);
        }
}

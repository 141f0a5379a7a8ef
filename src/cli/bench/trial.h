/* Times one workload three ways: with no drafts, with a draft chain and with a draft tree. */
#pragma once

#include "bench/samples.h"
#include "cli/bench/workload.h"

enum { TRIAL_OFF, TRIAL_CHAIN, TRIAL_TREE, TRIAL_SHAPES };

typedef struct {
    int depth, repeats, max_tokens;
    double temperature;
} trial_options;

typedef struct {
    const char *name;
    summary per_pass, per_second;
    summary ratio; /* the speed relative to no drafts, within each repeat */
} shape_result;

typedef struct {
    int prompt_tokens, reply_tokens;
    buffer text;
    bool identical; /* every run gave the same tokens */
    bool loops;
    shape_result shapes[TRIAL_SHAPES];
} trial;

/* Generates a short reply, so that no timed one pays for first-use costs. */
bool trial_warm_up(const runner *running, bough_error *error);
/* The draft shapes are interleaved, so that noise affects them alike. Free out->text, on failure
 * too. */
bool trial_run(const runner *running, const workload *chosen, const trial_options *options,
               trial *out, bough_error *error);

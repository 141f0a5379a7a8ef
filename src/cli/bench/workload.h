/* The conversations in bench/workloads, as prompts. */
#pragma once

#include "cli/runner.h"

enum { MAX_WORKLOADS = 16 };

typedef struct {
    char name[32];
    const char *text; /* messages, each under a line such as "=== user" */
} workload;

/* `names` is "all", or names with commas between them. */
bool workloads_choose(const char *names, workload out[MAX_WORKLOADS], int *count,
                      bough_error *error);
/* Appends its messages as JSON. Any filler is an exchange of its own, after a system message. */
void workload_write(buffer *out, const workload *chosen, slice filler);
/* Renders it with the model's chat template, after about `depth` tokens of filler. */
bool workload_prompt(const workload *chosen, const runner *running, int depth, token_list *out,
                     bough_error *error);

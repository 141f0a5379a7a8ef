/* Turns the conversations in bench/workloads into prompts. */
#pragma once

#include "cli/runner.h"

enum { MAX_WORKLOADS = 16 };

typedef struct {
    char name[32];
    const char *text; /* messages, each under a line such as "=== user" */
} workload;

/* `names` is "all" or a comma-separated list. */
bool workloads_choose(const char *names, workload out[MAX_WORKLOADS], int *count,
                      bough_error *error);
/* Appends the workload's messages as JSON. Any filler becomes an exchange of its own, before the
 * first user message. */
void workload_write(buffer *out, const workload *chosen, slice filler);
/* Renders the workload with the model's chat template, after about `depth` tokens of filler. */
bool workload_prompt(const workload *chosen, const runner *running, int depth, token_list *out,
                     bough_error *error);

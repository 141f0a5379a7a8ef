/* `bough bench --workload`: what drafting gains on real text. */
#pragma once

#include "cli/bench/trial.h"

/* `names` is as for workloads_choose. Fails after its report if drafting changed a reply. */
bool bench_workloads(const bough_model_options *wanted, const char *names,
                     const trial_options *options, bool as_json, bough_error *error);

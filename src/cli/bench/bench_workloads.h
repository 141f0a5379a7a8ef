/* `bough bench --workload`: measures the gain from speculative decoding on real text. */
#pragma once

#include "cli/bench/trial.h"

/* `names` is as for workloads_choose. If speculative decoding changed a reply, this prints its
 * report and then fails. */
bool bench_workloads(const bough_model_options *wanted, const char *names,
                     const trial_options *options, bool as_json, bough_error *error);

/* `bough bench --loops`: prints a pass's parallel loops, and their modelled efficiency. */
#pragma once

#include "bench/speed.h"

bool bench_loops(bough_model_options wanted, const speed_options *options, bool as_json,
                 bough_error *error);

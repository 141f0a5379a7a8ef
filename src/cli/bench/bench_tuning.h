/* Prints what the tuner has chosen. It may be NULL, or have chosen nothing. */
#pragma once

#include "plan/tuner.h"

void bench_print_tuning(const tuner *choices, int threads);
void bench_print_tuning_json(const tuner *choices, int threads);

/* Which KV types a model runs with. */
#pragma once

#include "plan/step.h"

/* Fails if the options name an unknown type. */
bool kv_check_names(const bough_model_options *options, bough_error *error);
/* The types that checked options ask for, or the defaults for this model. */
kv_types kv_choose(const plan *steps, const bough_model_options *options);

/* Drivers take their KV types from the variables KEY_TYPE and VALUE_TYPE, if those are set. */
#pragma once

#include "engine/load/kv_choice.h"

#include <stdlib.h>

static inline bough_model_options with_kv_types(bough_model_options options) {
    options.key_type = getenv("KEY_TYPE");
    options.value_type = getenv("VALUE_TYPE");
    return options;
}

/* F16 where no variable is set, whatever the weights. */
static inline void set_kv_types(plan *steps) {
    bough_model_options options = with_kv_types((bough_model_options){.kv_type = "f16"});
    steps->kv = kv_choose(steps, &options);
}

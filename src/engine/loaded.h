/* What stands behind the public bough_model. */
#pragma once

#include "plan/backend.h"
#include "text/tokenizer/tokenizer.h"

struct bough_model {
    bough_model_info info;
    model_config config;
    text_config text; /* owns copies of the templates */
    tokenizer *vocabulary;
    plan steps;
    backend *device;
};

/* What a request must satisfy before the engine takes it. */
#pragma once

#include "engine/load/model.h"

enum { MAX_STOP_STRINGS = 64, MAX_STOP_BYTES = 1024, MAX_STOP_TOKENS = 64 };
enum { MAX_LOGIT_BIAS = 1000000 };

/* The error names the field at fault. */
bool checks_request(const bough_model *model, const bough_request_options *options,
                    bough_error *error);
/* `count` is the prompt's length, including its images' rows. */
bool checks_length(size_t count, int context, bough_error *error);
bool checks_stops(const bough_request_options *options, bough_error *error);

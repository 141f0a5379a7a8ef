/* Timing a model's passes, on arbitrary tokens and without sampling. */
#pragma once

#include "base/error.h"

typedef enum {
    SPEED_PREFILL, /* one pass, with the last row's logits */
    SPEED_DECODE,  /* one token at a time */
    SPEED_ROWS_1,  /* from here on, a chain of 1, 2, 4, 8 and 16 rows with all their logits */
    SPEED_TESTS = SPEED_ROWS_1 + 5
} speed_test;

typedef struct {
    int prefill_tokens; /* at most MAX_BATCH_ROWS */
    int decode_tokens;
    int depth; /* tokens of context before each test */
    int repeats;
} speed_options;

/* One pass of a test, and the least that it asks of the machine (attention left out). */
typedef struct {
    int rows;
    double weight_bytes, multiply_adds;
} speed_demand;

speed_demand speed_demand_of(const bough_model *model, const speed_options *options,
                             speed_test test);

/* The most bytes a second that decoding could read: that of each device, for its part of the
 * weights. `limits` has the CPU's, then each GPU's by its index. 0 if one in use is 0. */
bool speed_read_limit(const bough_model *model, const double *limits, double *out,
                      bough_error *error);

/* Fills seconds[test * repeats + repeat] with the time of one pass. The tests take turns, so that
 * a noisy moment hits them alike. *dispatches are a GPU's for one token.
 * No engine may be running on the model. */
bool speed_measure(bough_model *model, const speed_options *options, double *seconds,
                   int *dispatches, bough_error *error);

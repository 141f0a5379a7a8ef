/* Times a model's forward passes, on arbitrary tokens and without sampling. */
#pragma once

#include "base/error.h"
#include "plan/batch.h"

typedef enum {
    SPEED_PREFILL, /* one pass, with the last row's logits */
    SPEED_DECODE,  /* one token at a time */
    SPEED_ROWS_1,  /* this and the next four: chains of 1, 2, 4, 8 and 16 rows, with all logits */
    SPEED_TESTS = SPEED_ROWS_1 + 5
} speed_test;

typedef struct {
    int prefill_tokens; /* at most MAX_BATCH_ROWS */
    int decode_tokens;
    int depth; /* tokens of context before each test */
    int repeats;
} speed_options;

/* The rows in one pass of a test, and the least memory traffic and arithmetic that the pass needs.
 * Attention is not counted. */
typedef struct {
    int rows;
    double weight_bytes, multiply_adds;
} speed_demand;

speed_demand speed_demand_of(const bough_model *model, const speed_options *options,
                             speed_test test);

/* Computes the memory bandwidth that bounds decode, in bytes per second, when each device reads its
 * share of the weights in turn. `limits` holds the CPU's bandwidth, then each GPU's by its index.
 * The result is 0 if the bandwidth of a device in use is 0. */
bool speed_read_limit(const bough_model *model, const double *limits, double *out,
                      bough_error *error);

/* Reserves pages for `depth` + `room` tokens, and fills the first `depth`. Free sequence->pages,
 * after a failure too. */
bool speed_open_context(bough_model *model, int depth, int room, batch_sequence *sequence,
                        bough_error *error);
/* Writes a chain of arbitrary tokens from position `first`. The last row always wants logits. */
void speed_write_chain(const bough_model *model, int first, int count, bool all_logits,
                       batch_row *rows);

/* Fills seconds[test * repeats + repeat] with the time of one pass. The tests are interleaved, so
 * that noise affects them alike. *dispatches gets the number of GPU dispatches for one token. No
 * engine may be running on the model. */
bool speed_measure(bough_model *model, const speed_options *options, double *seconds,
                   int *dispatches, bough_error *error);

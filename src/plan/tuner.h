/* Chooses how matmuls are run, by timing those that run anyway. No setting changes a bit.
 *
 * A model repeats each shape of matmul in layer after layer. So the tuner runs one under the best
 * setting so far and the next under a challenger, and compares the two times. Both are then from
 * the same few milliseconds, in which the machine's own speed hardly moves. */
#pragma once

#include "base/buffer.h"
#include "quant/blocks.h"

typedef enum {
    KNOB_PREFETCH, /* bytes that are requested ahead of use, over all streams; 0: none */
    KNOB_STREAMS,  /* strips that a task reads side by side */
    KNOB_SLICE,    /* columns of one such strip that are multiplied before the next has its turn */
    KNOB_TILE,     /* most rows in a task */
    KNOB_BAND,     /* strips that stay in cache while every tile is multiplied by them */
    KNOB_QUARTERS, /* quarters of the threads that take part */
    KNOB_COUNT
} knob;

enum { MAX_STREAMS = 4 };

typedef struct {
    int knobs[KNOB_COUNT];
} matmul_setting;

static inline int setting_threads(const matmul_setting *setting, int threads) {
    return (threads * setting->knobs[KNOB_QUARTERS] + 3) / 4;
}

typedef struct {
    weight_type type;
    bool routed; /* of experts */
    int rows;
    uint64_t bytes; /* of its weights; only matmuls that agree in this and in `rows` are compared */
} matmul_shape;

/* One run of a matmul. */
typedef struct {
    matmul_setting setting;
    bool timed; /* the caller must report its time to tuner_end */
    bool challenges;
    matmul_shape shape;
} matmul_trial;

typedef struct tuner tuner;

tuner *tuner_open(int threads, bough_error *error);
void tuner_close(tuner *self);

/* Neither allocates. `seconds` may be in any unit that is the same for equal shapes. */
matmul_trial tuner_begin(tuner *self, matmul_shape shape);
void tuner_end(tuner *self, const matmul_trial *trial, double seconds);

/* Whether a matmul of about this many rows has run since the last call, and its search goes on. */
bool tuner_is_searching(tuner *self, int rows);

/* The choices as numbers, to be kept for the next start. tuner_restore takes all or nothing, and
 * fails for numbers that tuner_save could not have written. */
enum { TUNER_VERSION = 1, MAX_TUNER_NUMBERS = 1024 };
size_t tuner_save(const tuner *self, double numbers[MAX_TUNER_NUMBERS]);
bool tuner_restore(tuner *self, const double *numbers, size_t count);

/* The choice for one class of matmuls. */
typedef struct {
    weight_type type;
    bool routed, settled;
    int least_rows, most_rows;
    matmul_setting setting;
} tuner_choice;

/* Steps through the classes that have been timed or restored. Start *cursor at 0. */
bool tuner_next_choice(const tuner *self, int *cursor, tuner_choice *out);

/* From now on every matmul gets the usual setting, and none is timed. */
void tuner_stop(tuner *self);

/* For tests: every matmul gets a seeded random setting, and none is timed. */
void tuner_scramble(tuner *self, uint64_t seed);

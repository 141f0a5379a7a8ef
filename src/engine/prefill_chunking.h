/* How many prompt rows a pass may have, from the time that recent passes took. */
#pragma once

#include <stdbool.h>

enum { PREFILL_BUCKETS = 12 };

/* Start from {0}. */
typedef struct {
    double step;          /* seconds of a pass that only decodes */
    int step_trusted_for; /* more passes */
    double
        row[PREFILL_BUCKETS]; /* seconds for each prompt row, for each doubling of the position */
} prefill_chunking;

typedef struct {
    int decoding;  /* streams in the pass */
    int position;  /* of the first prompt row */
    bool yielding; /* one of the streams has a higher priority than the prompt */
} prefill_chunk_case;

/* 0 only beside streams, now and then, to time their step. */
int prefill_chunk_rows(const prefill_chunking *self, prefill_chunk_case pass);
void prefill_chunk_learn(prefill_chunking *self, prefill_chunk_case pass, int prompt_rows,
                         double seconds);

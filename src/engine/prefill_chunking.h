/* Chunked prefill: chooses how many prompt rows a pass may have, from the times of recent
 * passes. */
#pragma once

#include <stdbool.h>

enum { PREFILL_BUCKETS = 12 };

/* Start from {0}. */
typedef struct {
    double step;          /* seconds of a pass that only decodes */
    int step_trusted_for; /* passes until `step` must be measured again */
    double
        row[PREFILL_BUCKETS]; /* seconds for each prompt row, for each doubling of the position */
} prefill_chunking;

typedef struct {
    int decoding;  /* the decoding requests in the pass */
    int position;  /* of the first prompt row */
    bool yielding; /* a decoding request has a higher priority than the prompt */
} prefill_chunk_case;

/* Returns 0 now and then while requests are decoding, so that a pure decode step can be timed. */
int prefill_chunk_rows(const prefill_chunking *self, prefill_chunk_case pass);
void prefill_chunk_learn(prefill_chunking *self, prefill_chunk_case pass, int prompt_rows,
                         double seconds);

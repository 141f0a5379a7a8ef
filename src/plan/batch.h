/* What one forward pass works on: a forest of rows over sequences whose KV is held in pages. */
#pragma once

#include "bough.h"

enum {
    PAGE_TOKENS = 64,     /* positions in one KV page, for all layers */
    MAX_BATCH_ROWS = 512, /* rows in one pass */
    ROPE_AXES = 3,        /* time, height, width */
};

/* A pass stores the KV of a sequence's n rows in its slots [length, length + n), in row order,
 * so `pages` must cover those too. Slots below `length` are only read, and only those may lie in
 * pages that sequences share. */
typedef struct {
    int length;           /* committed positions */
    const int32_t *pages; /* slot s is in pages[s / PAGE_TOKENS] */
    int state; /* the index of its fixed-size state: recurrent states and sliding windows */
    /* Its rows are one chain that will all be committed, as in prefill and plain decoding. A pass
     * may then advance the recurrent state in place, instead of recording the rows for the commit
     * to replay. */
    bool settled;
} batch_sequence;

/* A sequence's rows stand together, and a parent comes before its children. */
typedef struct {
    bough_token token;
    int sequence;
    int parent; /* a row of the same sequence, or -1 to follow its committed positions */
    bool wants_logits;
    const float *features; /* NULL, or what BUFFER_FEATURES starts with */
    /* NULL, or a row of an image: RESIDUAL's floats, which STEP_EMBED takes as they are, with no
     * norm and no scale. `token` is then not looked at. */
    const float *embedding;
    /* On axis a, RoPE takes the row's position plus shift[a], which is never below 0. Slots, masks
     * and windows go by the position alone. */
    int shift[ROPE_AXES];
} batch_row;

/* A model's plan has only whole passes. A drafter's has steps for the other kinds too. */
typedef enum {
    PASS_WHOLE,
    PASS_SHORTLIST, /* scores fewer tokens: their logits start each row, and the rest is stale */
    PASS_STORE,     /* only stores keys and values */
} pass_kind;

typedef struct {
    const batch_row *rows;
    int row_count;
    const batch_sequence *sequences;
    int sequence_count;
    pass_kind kind;
} batch;

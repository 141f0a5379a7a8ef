#include "engine/prefill_chunking.h"

#include "base/numbers.h"
#include "engine/context_bucket.h"
#include "plan/batch.h"

enum {
    /* Beside streams, a pass takes this many of their steps. */
    SHARED_STEPS = 5,
    YIELDING_STEPS = 2,
    FIRST_SHARED_ROWS = 8,
    TRUSTED_PASSES = 16,
    /* Alone, a pass delays only a newcomer or a cancellation, and experts want many rows. */
    ALONE_SECONDS = 5,
    LEAST_ALONE_ROWS = 128,
    FIRST_ALONE_ROWS = 256,
    TELLING_ROWS = 64,
};

/* Where nothing has been timed it errs upwards: twice the position costs at most twice as much. */
static double row_seconds(const prefill_chunking *self, int position) {
    int bucket = context_bucket(position, PREFILL_BUCKETS);
    for (int below = bucket; below >= 0; below--)
        if (self->row[below] > 0) return self->row[below] * (1 << (bucket - below));
    for (int above = bucket; above < PREFILL_BUCKETS; above++)
        if (self->row[above] > 0) return self->row[above];
    return 0;
}

int prefill_chunk_rows(const prefill_chunking *self, prefill_chunk_case pass) {
    double row = row_seconds(self, pass.position);
    if (!pass.decoding)
        return row > 0 ? (int)MIN(MAX(ALONE_SECONDS / row, LEAST_ALONE_ROWS), MAX_BATCH_ROWS)
                       : FIRST_ALONE_ROWS;
    if (!self->step_trusted_for) return 0;
    double seconds = (pass.yielding ? YIELDING_STEPS : SHARED_STEPS) * self->step;
    return row > 0 ? (int)MIN(MAX(seconds / row, 1), MAX_BATCH_ROWS - pass.decoding)
                   : FIRST_SHARED_ROWS;
}

/* A pass with drafts, or one that lost its core, is no usual step: the estimate rises slowly. */
static void learn_step(prefill_chunking *self, double seconds) {
    self->step = self->step > 0 ? MIN(seconds, 1.1 * self->step) : seconds;
    self->step_trusted_for = TRUSTED_PASSES;
}

void prefill_chunk_learn(prefill_chunking *self, prefill_chunk_case pass, int prompt_rows,
                         double seconds) {
    if (!prompt_rows) {
        learn_step(self, seconds);
        return;
    }
    /* The few rows that end a prompt say more about a pass's fixed cost than about rows. */
    if (prompt_rows >= MIN(prefill_chunk_rows(self, pass), TELLING_ROWS)) {
        double *row = &self->row[context_bucket(pass.position, PREFILL_BUCKETS)],
               sample = seconds / prompt_rows;
        *row = *row > 0 ? (*row + sample) / 2 : sample;
    }
    self->step_trusted_for = pass.decoding ? MAX(self->step_trusted_for - 1, 0) : 0;
}

#include "engine/prefill_chunking.h"

#include "base/numbers.h"
#include "engine/context_bucket.h"
#include "plan/batch.h"

enum {
    /* While requests are decoding, a pass with a prefill chunk may last this many decode steps. */
    SHARED_STEPS = 5,
    YIELDING_STEPS = 2,
    FIRST_SHARED_ROWS = 8,
    TRUSTED_PASSES = 16,
    /* With nothing decoding, a long pass delays only a new request or a cancellation, and MoE
     * layers are more efficient with many rows. */
    ALONE_SECONDS = 5,
    LEAST_ALONE_ROWS = 128,
    FIRST_ALONE_ROWS = 256,
    TELLING_ROWS = 64,
};

/* Estimates the seconds for each prefill row. For a context bucket that has not been timed, it errs
 * upwards: twice the position costs at most twice as much. */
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

/* The estimate rises only slowly, because a pass with drafts, or one whose thread was descheduled,
 * takes longer than a usual decode step. */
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
    /* Ignore the small chunk that ends a prompt: its time is mostly the pass's fixed cost. */
    if (prompt_rows >= MIN(prefill_chunk_rows(self, pass), TELLING_ROWS)) {
        double *row = &self->row[context_bucket(pass.position, PREFILL_BUCKETS)],
               sample = seconds / prompt_rows;
        *row = *row > 0 ? (*row + sample) / 2 : sample;
    }
    self->step_trusted_for = pass.decoding ? MAX(self->step_trusted_for - 1, 0) : 0;
}

#include "engine/speculative/feature_drafter.h"

#include "base/numbers.h"
#include "engine/speculative/candidates.h"

#include <string.h>

/* The full output head is used once more than 1/MISSED_SHARE of the latest tokens are off the
 * shortlist, as in a Chinese text. */
enum { LATEST_TOKENS = 128, MISSED_SHARE = 16 };

/* ---- Following the model ---- */

static size_t feature_count(const feature_drafter *self) {
    return (size_t)self->steps->widths[BUFFER_FEATURES];
}

static float *waiting_row(const feature_drafter *self, int state, int index) {
    return (float *)self->waiting.data +
           (size_t)(state * BACKLOG_ROWS + index) * feature_count(self);
}

static bool reserve(drafter *base, int pages, int states, bough_error *error) {
    feature_drafter *self = (feature_drafter *)base;
    free(self->backlogs);
    region_close(&self->waiting);
    self->backlogs = NEW_ARRAY(backlog, (size_t)states, error);
    return self->backlogs &&
           region_open(&self->waiting, (size_t)states * feature_drafter_backlog_bytes(self->steps),
                       false, error) &&
           base->device->reserve(base->device, pages, states, error);
}

static void restart(drafter *base, int state) {
    ((feature_drafter *)base)->backlogs[state].begun = false;
}

/* A sequence may start after a cached prefix, whose hidden states are no longer available. */
static backlog *backlog_at(feature_drafter *self, int state, int position) {
    backlog *log = &self->backlogs[state];
    if (!log->begun) {
        *log = (backlog){true, position, 0};
        memset(waiting_row(self, state, 0), 0, feature_count(self) * sizeof(float));
    }
    INVARIANT(log->first + log->count == position);
    return log;
}

static void add_backlog(feature_drafter *self, const draft_sequence *sequence, batch *work) {
    int state = sequence->state;
    const backlog *log = &self->backlogs[state];
    for (int i = 0; i < log->count; i++, work->row_count++) {
        bough_token token = sequence->path[log->first + i];
        self->rows[work->row_count] =
            (batch_row){token, work->sequence_count, i ? work->row_count - 1 : -1,
                        .features = waiting_row(self, state, i),
                        .embedding = token == IMAGE_ROW ? self->blank : NULL};
    }
    self->places[work->sequence_count++] =
        (batch_sequence){log->first, sequence->pages, state, .settled = true};
}

/* Runs the backlogs that were added, and empties both them and the batch. */
static bool store_backlogs(feature_drafter *self, batch *work, bough_error *error) {
    backend *device = self->base.device;
    if (work->row_count && !device->run(device, work, error)) return false;
    for (int i = 0, end = 0; i < work->sequence_count; i++) {
        int state = self->places[i].state;
        backlog *log = &self->backlogs[state];
        end += log->count;
        device->commit(device, work, end - 1);
        memcpy(waiting_row(self, state, 0), waiting_row(self, state, log->count),
               (size_t)self->lag * feature_count(self) * sizeof(float));
        *log = (backlog){true, log->first + log->count, 0};
    }
    work->row_count = work->sequence_count = 0;
    return true;
}

static bool flush_all(feature_drafter *self, const draft_sequence *sequences, int count,
                      bough_error *error) {
    batch work = {.rows = self->rows, .sequences = self->places, .kind = PASS_STORE};
    for (int i = 0; i < count; i++) {
        const backlog *log = &self->backlogs[sequences[i].state];
        if (!log->begun || !log->count) continue;
        if (work.row_count + log->count > FEATURE_DRAFTER_ROWS &&
            !store_backlogs(self, &work, error))
            return false;
        add_backlog(self, &sequences[i], &work);
    }
    return store_backlogs(self, &work, error);
}

static bool flush(drafter *base, const draft_sequence *sequence, bough_error *error) {
    return flush_all((feature_drafter *)base, sequence, 1, error);
}

static bool follow(drafter *base, const draft_sequence *sequence, int first, const int *rows,
                   int count, bough_error *error) {
    feature_drafter *self = (feature_drafter *)base;
    backlog *log = backlog_at(self, sequence->state, first);
    size_t width = feature_count(self);
    for (int i = 0; i < count; i++) {
        memcpy(waiting_row(self, sequence->state, self->lag + log->count++),
               self->model->hidden_states + (size_t)rows[i] * width, width * sizeof(float));
        if ((first + i + 1) % STORE_ROWS == 0 && !flush(base, sequence, error)) return false;
    }
    return true;
}

/* ---- Drafting ---- */

static bool shortlist_serves(const feature_drafter *self, const draft_sequence *sequence) {
    int count = MIN(sequence->length, LATEST_TOKENS), missed = 0;
    for (int i = sequence->length - count; i < sequence->length; i++)
        missed += sequence->path[i] >= self->gap_start &&
                  sequence->path[i] < self->gap_start + self->gap_rows;
    return self->gap_rows && missed * MISSED_SHARE <= count;
}

bool feature_drafter_start(drafter *base, const draft_sequence *sequences, int count,
                           bough_error *error) {
    feature_drafter *self = (feature_drafter *)base;
    self->kind = PASS_SHORTLIST;
    for (int i = 0; i < count; i++) {
        backlog_at(self, sequences[i].state, sequences[i].length - 1);
        self->current[i] = sequences[i];
        if (!shortlist_serves(self, &sequences[i])) self->kind = PASS_WHOLE;
    }
    return flush_all(self, sequences, count, error);
}

const float *feature_drafter_waiting(const feature_drafter *self, int tree) {
    return waiting_row(self, self->current[tree].state, 0);
}

batch_sequence feature_drafter_place(const feature_drafter *self, int tree) {
    const draft_sequence *sequence = &self->current[tree];
    return (batch_sequence){self->backlogs[sequence->state].first, sequence->pages,
                            sequence->state};
}

const float *feature_drafter_run(feature_drafter *self, int rows, int places, bough_error *error) {
    backend *device = self->base.device;
    return device->run(device, &(batch){self->rows, rows, self->places, places, self->kind}, error);
}

bough_token feature_drafter_token(const feature_drafter *self, int logit) {
    if (self->scored) return self->scored[logit];
    return self->kind == PASS_SHORTLIST && logit >= self->gap_start ? logit + self->gap_rows
                                                                    : logit;
}

void feature_drafter_candidates(feature_drafter *self, const float *logits, candidates *out) {
    candidates_from_logits(feature_drafter_scores(self), logits, out);
    for (int i = 0; i < out->count; i++)
        out->items[i].token = feature_drafter_token(self, out->items[i].token);
}

/* ---- Opening ---- */

static bool copy_scored(feature_drafter *self, const checkpoint *files, bough_error *error) {
    size_t count = (size_t)checkpoint_config(files)->draft.scored;
    if (!count) return true;
    self->scored = NEW_ARRAY(bough_token, count, error);
    if (self->scored)
        memcpy(self->scored, checkpoint_scored_tokens(files), count * sizeof *self->scored);
    return self->scored != NULL;
}

bool feature_drafter_open(feature_drafter *self, const feature_drafter_parts *parts,
                          bough_error *error) {
    backend *device = parts->model->open_beside(parts->model, parts->steps, error);
    if (!device) return false;
    self->steps = parts->steps;
    self->model = parts->model;
    self->gap_start = parts->heads.gap_start;
    self->gap_rows = parts->heads.gap_rows;
    self->base = (drafter){.device = device,
                           .page_bytes = device->page_bytes,
                           .state_bytes = feature_drafter_backlog_bytes(self->steps),
                           .reserve = reserve,
                           .restart = restart,
                           .follow = follow,
                           .flush = flush};
    int logits = self->steps->widths[BUFFER_LOGITS];
    self->blank = NEW_ARRAY(float, (size_t)self->steps->widths[BUFFER_RESIDUAL], error);
    return self->blank && copy_scored(self, parts->files, error) &&
           scores_open(&self->rows_of[PASS_WHOLE], logits, error) &&
           (!self->gap_rows ||
            scores_open(&self->rows_of[PASS_SHORTLIST], logits - self->gap_rows, error));
}

void feature_drafter_close(feature_drafter *self) {
    if (self->base.device) self->base.device->close(self->base.device);
    for (size_t i = 0; i < COUNT_OF(self->rows_of); i++) scores_close(&self->rows_of[i]);
    region_close(&self->waiting);
    free(self->backlogs);
    free(self->scored);
    free(self->blank);
}

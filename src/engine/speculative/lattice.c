#include "engine/speculative/lattice.h"

#include "base/numbers.h"

#include <math.h>

/* Separate sums, which the compiler may then keep in vectors. */
static float dot(const float *a, const float *b, int count) {
    enum { LANES = 16 };
    float sums[LANES] = {0}, sum = 0;
    int at = 0;
    for (; at + LANES <= count; at += LANES)
        for (int i = 0; i < LANES; i++) sums[i] += a[at + i] * b[at + i];
    for (; at < count; at++) sum += a[at] * b[at];
    for (int i = 0; i < LANES; i++) sum += sums[i];
    return sum;
}

static void decode_row(const host_matrix *matrix, int row, float *out) {
    size_t columns = (size_t)matrix->columns;
    blocks_decode(matrix->type, matrix->data + (size_t)row * type_bytes(matrix->type, columns),
                  columns, out);
}

static float *child_at(const lattice *self, int number, int index) {
    return self->children + (size_t)(number * self->top + index) * (size_t)self->rank;
}

void lattice_set_row(lattice *self, int number, feature_drafter *source, const float *logits,
                     const float *hidden_states) {
    lattice_row *row = &self->rows[number];
    if (self->confidence)
        row->confidence = dot(self->confidence, hidden_states, self->hidden) +
                          self->confidence[self->hidden + self->rank];
    bough_error ignored;
    scores *all = feature_drafter_scores(source);
    bool usable = self->rank && scores_load(all, logits, &ignored);
    row->count = usable ? scores_top(all, self->top, row->best) : 0;
    for (int i = 0; i < row->count; i++) {
        int logit = row->best[i].token;
        row->best[i].token = feature_drafter_token(source, logit);
        float *child = child_at(self, number, i);
        decode_row(&self->after, source->scored ? logit : row->best[i].token, child);
        for (int j = 0; self->gated && j < self->rank; j++) child[j] *= hidden_states[j];
    }
}

/* Keeps the likeliest in order. Scores that are not finite give no candidates. */
static void rescore(const lattice *self, int number, candidates *out) {
    const lattice_row *row = &self->rows[number];
    float values[MAX_TOP_K], best = -INFINITY, mass = 0;
    for (int i = 0; i < row->count; i++) {
        values[i] = row->best[i].value + dot(self->parent, child_at(self, number, i), self->rank);
        best = fmaxf(best, values[i]);
    }
    for (int i = 0; i < row->count; i++) mass += values[i] = expf(values[i] - best);
    out->count = 0;
    for (int i = 0; i < row->count && isfinite(mass); i++) {
        float probability = values[i] / mass;
        int at = out->count;
        for (; at > 0 && out->items[at - 1].probability < probability; at--)
            if (at < MAX_CANDIDATES) out->items[at] = out->items[at - 1];
        if (at == MAX_CANDIDATES) continue;
        out->items[at].token = row->best[i].token;
        out->items[at].probability = probability;
        out->count = MIN(out->count + 1, MAX_CANDIDATES);
    }
}

void lattice_answer(lattice *self, int number, bough_token parent, candidates *out) {
    if (self->rank) {
        decode_row(&self->before, parent, self->parent);
        rescore(self, number, out);
    }
    if (!self->confidence) return;
    float logit = self->rows[number].confidence +
                  dot(self->confidence + self->hidden, self->parent, self->rank);
    if (isnan(logit)) out->count = 0;
    for (int i = 0; i < out->count; i++) out->items[i].probability /= 1 + expf(-logit);
}

/* ---- Loading ---- */

/* A weight id of 0 leaves the matrix empty. */
static bool read_matrix(const plan *steps, weight_id id, host_matrix *out, bough_error *error) {
    if (!id) return true;
    const tensor *source = steps->weights[id - 1].source;
    size_t row_bytes = type_bytes(source->type, (size_t)source->columns);
    *out = (host_matrix){source->type, (int)source->columns,
                         memory_array((size_t)source->rows, row_bytes, error)};
    return out->data && tensor_read(source, 0, source->rows, out->data, error);
}

static bool read_vector(const plan *steps, weight_id id, float *out, bough_error *error) {
    host_matrix vector = {0};
    bool ok = read_matrix(steps, id, &vector, error);
    if (ok && vector.data) decode_row(&vector, 0, out);
    free(vector.data);
    return ok;
}

static bool read_confidence(lattice *self, const feature_drafter_parts *parts, bough_error *error) {
    if (!parts->heads.confidence) return true;
    size_t width = (size_t)self->hidden + (size_t)self->rank;
    self->confidence = NEW_ARRAY(float, width + 1, error);
    return self->confidence &&
           read_vector(parts->steps, parts->heads.confidence, self->confidence, error) &&
           read_vector(parts->steps, parts->heads.confidence_bias, self->confidence + width, error);
}

bool lattice_open(lattice *self, const feature_drafter_parts *parts, int top, bough_error *error) {
    const model_config *config = checkpoint_config(parts->files);
    self->rank = config->draft.selector_rank + config->draft.markov_rank;
    self->top = top;
    self->hidden = config->hidden;
    self->gated = config->draft.selector_rank;
    self->rows = NEW_ARRAY(lattice_row, MAX_DRAFT_NODES, error);
    self->parent = NEW_ARRAY(float, (size_t)self->rank, error);
    self->children = NEW_ARRAY(float, (size_t)(MAX_DRAFT_NODES * top) * (size_t)self->rank, error);
    return self->rows && self->parent && self->children &&
           read_matrix(parts->steps, parts->heads.before, &self->before, error) &&
           read_matrix(parts->steps, parts->heads.after, &self->after, error) &&
           read_confidence(self, parts, error);
}

void lattice_close(lattice *self) {
    free(self->before.data);
    free(self->after.data);
    free(self->confidence);
    free(self->rows);
    free(self->parent);
    free(self->children);
}

/* A node's row takes its token and the hidden state that led to it. For the anchor that is the
 * model's hidden state, and for any other node it is the head's own output for the parent. Nodes
 * are never committed, so each pass recomputes the keys and values of the wanted nodes'
 * ancestors. */
#include "engine/speculative/mtp.h"

#include "engine/speculative/branches.h"

#include <string.h>

enum { DEPTH = 12 };

typedef struct {
    feature_drafter shared;
    /* The head's outputs for the expanded nodes of all trees, in the order of their expansion. */
    float *states; /* [MAX_DRAFT_NODES][hidden] */
    int state_count;
    uint8_t state_of[MAX_DRAFT_TREES][MAX_DRAFT_NODES];
} mtp_head;

static bool start(drafter *self, const draft_sequence *sequences, int count, bough_error *error) {
    ((mtp_head *)self)->state_count = 0;
    return feature_drafter_start(self, sequences, count, error);
}

static size_t hidden_of(const mtp_head *head) {
    return (size_t)head->shared.steps->widths[BUFFER_HIDDEN_STATES];
}

/* Adds a query's rows from row `first` on, and returns where they end. */
static int add_rows(mtp_head *head, const draft_query *query, int sequence, int first) {
    feature_drafter *shared = &head->shared;
    int row_nodes[MAX_DRAFT_NODES];
    int end = branches_as_rows(query, 0, sequence, shared->rows, first, row_nodes);
    shared->places[sequence] = feature_drafter_place(shared, query->tree);
    shared->rows[first].features = feature_drafter_waiting(shared, query->tree);
    for (int row = first + 1; row < end; row++) {
        int parent = query->nodes[row_nodes[row]].parent;
        shared->rows[row].features =
            head->states + head->state_of[query->tree][parent] * hidden_of(head);
    }
    return end;
}

static bool expand(drafter *self, const draft_query *queries, int count, bough_error *error) {
    mtp_head *head = (mtp_head *)self;
    feature_drafter *shared = &head->shared;
    int rows = 0;
    for (int i = 0; i < count; i++) rows = add_rows(head, &queries[i], i, rows);
    const float *logits = feature_drafter_run(shared, rows, count, error);
    if (!logits) return false;
    const float *output = self->device->hidden_states;
    size_t hidden = hidden_of(head);
    for (const draft_query *query = queries; query < queries + count; query++)
        for (int i = 0; i < query->count; i++) {
            INVARIANT(head->state_count < MAX_DRAFT_NODES);
            head->state_of[query->tree][query->first + i] = (uint8_t)head->state_count;
            memcpy(head->states + (size_t)head->state_count++ * hidden, output,
                   hidden * sizeof *output);
            feature_drafter_candidates(shared, logits, &query->out[i]);
            output += hidden;
            logits += shared->steps->widths[BUFFER_LOGITS];
        }
    return true;
}

static void close_head(drafter *self) {
    mtp_head *head = (mtp_head *)self;
    feature_drafter_close(&head->shared);
    free(head->states);
    free(head);
}

drafter *mtp_open(const feature_drafter_parts *parts, bough_error *error) {
    mtp_head *head = NEW(mtp_head, error);
    if (!head) return NULL;
    drafter *self = &head->shared.base;
    head->states = NEW_ARRAY(
        float, MAX_DRAFT_NODES *(size_t)parts->steps->widths[BUFFER_HIDDEN_STATES], error);
    if (!head->states || !feature_drafter_open(&head->shared, parts, error)) {
        close_head(self);
        return NULL;
    }
    head->shared.lag = 1;
    self->kind = "mtp";
    self->depth = DEPTH;
    self->stepwise = true;
    self->start = start;
    self->expand = expand;
    self->close = close_head;
    return self;
}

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
    float *states; /* [node][hidden] */
} mtp_head;

static bool start(drafter *self, const draft_sequence *sequence, bough_error *error) {
    return feature_drafter_start((feature_drafter *)self, sequence, error);
}

static float *state_of(const mtp_head *head, int node) {
    return head->states + (size_t)node * (size_t)head->shared.steps->widths[BUFFER_HIDDEN_STATES];
}

static bool expand(drafter *self, const draft_node *nodes, const int *wanted, int count,
                   candidates *out, bough_error *error) {
    mtp_head *head = (mtp_head *)self;
    feature_drafter *shared = &head->shared;
    int row_nodes[MAX_DRAFT_NODES];
    int rows = branches_as_rows(nodes, wanted, count, 0, shared->rows, row_nodes);
    for (int row = 0; row < rows; row++)
        shared->rows[row].features =
            row ? state_of(head, nodes[row_nodes[row]].parent) : feature_drafter_waiting(shared);
    const float *logits = feature_drafter_run(shared, rows, error);
    size_t hidden = (size_t)shared->steps->widths[BUFFER_HIDDEN_STATES];
    for (int i = 0; logits && i < count; i++) {
        memcpy(state_of(head, wanted[i]), self->device->hidden_states + i * hidden,
               hidden * sizeof(float));
        feature_drafter_candidates(
            shared, logits + (size_t)i * shared->steps->widths[BUFFER_LOGITS], &out[i]);
    }
    return logits != NULL;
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

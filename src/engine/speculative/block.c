#include "engine/speculative/block.h"

#include "base/numbers.h"
#include "engine/speculative/lattice.h"

#include <string.h>

/* The Markov head rescores only this many of the best tokens. It could raise any token, but rarely
 * raises one from further down. */
enum { MARKOV_TOP = 128 };

typedef struct {
    feature_drafter shared;
    bough_token mask;
    int first_draft_row; /* the row that drafts the anchor's children */
    lattice heads;

    /* The trees in progress. Each has a row of logits for each depth, which is searched when a node
     * first needs it. */
    const float *logits;
    bool searched[MAX_DRAFT_NODES];
    candidates plain[MAX_DRAFT_NODES]; /* used when no head conditions on the parent */
} block_drafter;

static bool start(drafter *self, const draft_sequence *sequences, int count, bough_error *error) {
    block_drafter *block = (block_drafter *)self;
    feature_drafter *shared = &block->shared;
    INVARIANT(count * self->depth <= MAX_DRAFT_NODES);
    if (!feature_drafter_start(self, sequences, count, error)) return false;
    int rows = 0;
    for (int tree = 0; tree < count; tree++) {
        bough_token anchor = sequences[tree].path[sequences[tree].length - 1];
        shared->places[tree] = feature_drafter_place(shared, tree);
        for (int i = 0; i < block->first_draft_row + self->depth; i++, rows++)
            shared->rows[rows] = (batch_row){i ? block->mask : anchor, tree, i ? rows - 1 : -1,
                                             .wants_logits = i >= block->first_draft_row};
    }
    memset(block->searched, 0, sizeof block->searched);
    block->logits = feature_drafter_run(shared, rows, count, error);
    return block->logits != NULL;
}

static void search(block_drafter *block, int row) {
    feature_drafter *shared = &block->shared;
    const int *widths = shared->steps->widths;
    const float *logits = block->logits + (size_t)row * (size_t)widths[BUFFER_LOGITS];
    const float *hidden_states =
        shared->base.device->hidden_states + (size_t)row * (size_t)widths[BUFFER_HIDDEN_STATES];
    block->searched[row] = true;
    lattice_set_row(&block->heads, row, shared, logits, hidden_states);
    if (!block->heads.rank) feature_drafter_candidates(shared, logits, &block->plain[row]);
}

static bool expand(drafter *self, const draft_query *queries, int count, bough_error *error) {
    (void)error;
    block_drafter *block = (block_drafter *)self;
    for (const draft_query *query = queries; query < queries + count; query++)
        for (int i = 0; i < query->count; i++) {
            const draft_node *node = &query->nodes[query->first + i];
            INVARIANT(node->depth < self->depth);
            int row = query->tree * self->depth + node->depth;
            if (!block->searched[row]) search(block, row);
            query->out[i] = block->plain[row];
            lattice_answer(&block->heads, row, node->token, &query->out[i]);
        }
    return true;
}

static void close_block(drafter *self) {
    block_drafter *block = (block_drafter *)self;
    feature_drafter_close(&block->shared);
    lattice_close(&block->heads);
    free(block);
}

drafter *block_drafter_open(const feature_drafter_parts *parts, bough_error *error) {
    block_drafter *block = NEW(block_drafter, error);
    if (!block) return NULL;
    const draft_config *config = &checkpoint_config(parts->files)->draft;
    drafter *self = &block->shared.base;
    block->mask = config->mask_token;
    block->first_draft_row = !config->from_anchor;
    int depth = MIN(config->block - block->first_draft_row, MAX_DRAFT_NODES - 1);
    int top = config->selector_rank ? config->selector_top : MARKOV_TOP;
    if (!feature_drafter_open(&block->shared, parts, error) ||
        !lattice_open(&block->heads, parts, top, error)) {
        close_block(self);
        return NULL;
    }
    self->kind = config->selector_rank ? "dflash2" : config->markov_rank ? "dspark" : "dflash";
    self->depth = depth;
    self->start = start;
    self->expand = expand;
    self->close = close_block;
    return self;
}

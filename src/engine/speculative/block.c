#include "engine/speculative/block.h"

#include "base/numbers.h"
#include "engine/speculative/lattice.h"

/* The Markov head rescores only this many of the best tokens. It could raise any token, but rarely
 * raises one from further down. */
enum { MARKOV_TOP = 128 };

typedef struct {
    feature_drafter shared;
    bough_token mask;
    int first_draft_row; /* the row that drafts the anchor's children */
    lattice heads;

    /* The tree in progress. A depth's logits are searched when a node first needs them. */
    const float *logits;
    bool searched[MAX_DRAFT_NODES];
    candidates plain[MAX_DRAFT_NODES]; /* used when no head conditions on the parent */
} block_drafter;

static bool start(drafter *self, const draft_sequence *sequence, bough_error *error) {
    block_drafter *block = (block_drafter *)self;
    if (!feature_drafter_start(&block->shared, sequence, error)) return false;
    int rows = block->first_draft_row + self->depth;
    for (int row = 0; row < rows; row++) {
        block->shared.rows[row] =
            (batch_row){row ? block->mask : sequence->path[sequence->length - 1], .parent = row - 1,
                        .wants_logits = row >= block->first_draft_row};
        block->searched[row] = false;
    }
    block->logits = feature_drafter_run(&block->shared, rows, error);
    return block->logits != NULL;
}

static void search(block_drafter *block, int depth) {
    feature_drafter *shared = &block->shared;
    const int *widths = shared->steps->widths;
    const float *logits = block->logits + (size_t)depth * (size_t)widths[BUFFER_LOGITS];
    const float *hidden_states =
        shared->base.device->hidden_states + (size_t)depth * (size_t)widths[BUFFER_HIDDEN_STATES];
    block->searched[depth] = true;
    lattice_set_row(&block->heads, depth, shared, logits, hidden_states);
    if (!block->heads.rank) feature_drafter_candidates(shared, logits, &block->plain[depth]);
}

static bool expand(drafter *self, const draft_node *nodes, const int *wanted, int count,
                   candidates *out, bough_error *error) {
    (void)error;
    block_drafter *block = (block_drafter *)self;
    for (int i = 0; i < count; i++) {
        const draft_node *node = &nodes[wanted[i]];
        INVARIANT(node->depth < self->depth);
        if (!block->searched[node->depth]) search(block, node->depth);
        out[i] = block->plain[node->depth];
        lattice_answer(&block->heads, node->depth, node->token, &out[i]);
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
        !lattice_open(&block->heads, parts, depth, top, error)) {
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

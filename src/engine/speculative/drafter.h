/* The interface of a drafter for speculative decoding: a draft model, an MTP head or a block
 * drafter. A rejected draft costs time, but never changes the reply. Only the engine's thread calls
 * it, and only `reserve` allocates. */
#pragma once

#include "engine/path.h"
#include "plan/backend.h"

enum {
    MAX_DRAFT_NODES = 64, /* in one tree, the anchor included */
    MAX_DRAFT_TREES = 64, /* in one pass */
    MAX_CANDIDATES = 8,
};

/* The likeliest first, with the drafter's own probabilities at temperature 1. */
typedef struct {
    int count;
    struct {
        bough_token token;
        float probability;
    } items[MAX_CANDIDATES];
} candidates;

/* Node 0 is the anchor: the newest token, which the model has not processed yet. Its depth is 0 and
 * its parent -1. A parent comes before its children. */
typedef struct {
    bough_token token;
    int parent, depth;
} draft_node;

/* A drafter's pools have as many pages and states as the model's, and share their numbers.
 *
 * Kind     In each page (of `device`)          In each state
 * blocks   all layers' KV, sliding ones too    the hidden states of positions not yet stored
 * mtp      its layer's KV                      the same, and those of the last position
 * model    nothing: it has pages of its own    its KV for the path
 *
 * A slot of a page depends only on the tokens up to its position, so a drafter's page can be
 * shared, copied or saved with the model's. Nothing in a state needs saving. After `restart`, the
 * MTP head lacks the hidden states for one position, and computes it from its token alone.
 *
 * The path may hold IMAGE_ROW. A drafter learns of an image only through the model's hidden states,
 * and applies no RoPE shifts for it. */
typedef struct {
    const bough_token *path;
    int length;
    const int32_t *pages; /* these cover the path, and for `start` MAX_DRAFT_NODES - 1 more slots */
    int state;
} draft_sequence;

/* Asks for the children of a tree's nodes [first, first + count), into out[0, count). Each of them
 * is shallower than the drafter's `depth`, and its parent has been expanded. Its token may have
 * come from another source. */
typedef struct {
    int tree; /* the index of its sequence in the call of `start` */
    const draft_node *nodes;
    int first, count;
    candidates *out;
} draft_query;

typedef struct drafter drafter;

struct drafter {
    const char *kind; /* "model", "mtp", "dflash", "dflash2" or "dspark" */
    backend *device;  /* its own, beside the model's */
    int depth;        /* of the deepest node that it can propose */
    bool stepwise;    /* each `expand` runs a pass; otherwise `start` runs the only one */
    uint64_t page_bytes, state_bytes; /* what it adds to each of the model's pages and states */

    /* Like a back end's; it reserves its device's pools too. */
    bool (*reserve)(drafter *self, int pages, int states, bough_error *error);

    /* Assigns a state to a new sequence, whose pages may already hold any number of positions. */
    void (*restart)(drafter *self, int state);

    /* Called for each sequence after each of the model's passes. The pass's `rows` were accepted,
     * as the positions from `first` on. This is called even while nothing is drafted, so it defers
     * its work until there are enough rows to make that cheap, but never past the end of a page. */
    bool (*follow)(drafter *self, const draft_sequence *sequence, int first, const int *rows,
                   int count, bough_error *error);

    /* Does the deferred work. Call it before a partly filled page is copied. */
    bool (*flush)(drafter *self, const draft_sequence *sequence, bough_error *error);

    /* Begins a draft tree for each sequence. `follow` must have seen every position before their
     * anchors. Unless it is stepwise, `count` times `depth` is at most MAX_DRAFT_NODES. */
    bool (*start)(drafter *self, const draft_sequence *sequences, int count, bough_error *error);

    /* Answers queries about different trees together. If it is stepwise, it expands at most
     * MAX_DRAFT_NODES nodes of all the trees that were begun together. */
    bool (*expand)(drafter *self, const draft_query *queries, int count, bough_error *error);

    /* Drops what a state keeps for the next sequence. It is NULL if states keep nothing. */
    void (*forget)(drafter *self, int state);

    void (*close)(drafter *self);
};

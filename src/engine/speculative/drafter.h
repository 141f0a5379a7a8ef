/* A network that guesses what the model will write. A wrong guess costs time and nothing else.
 * The engine's thread alone calls it, and no call but `reserve` allocates. */
#pragma once

#include "engine/path.h"
#include "plan/backend.h"

enum {
    MAX_DRAFT_NODES = 64, /* in one tree, the anchor included */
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

/* Node 0 is the anchor: the newest token, which the model has not read yet. Its depth is 0 and its
 * parent -1. A parent comes before its children. */
typedef struct {
    bough_token token;
    int parent, depth;
} draft_node;

/* A drafter's pools have as many pages and states as the model's, and share their numbers.
 *
 * Kind     In each page (of `device`)                    In each state
 * blocks   every layer's keys and values, sliding too    the taps of positions not yet stored
 * mtp      its layer's keys and values                   the same, and the last position's taps
 * model    nothing: its device's pages are its own       all that it has read of the path
 *
 * A slot of a page depends only on the tokens up to its position, so a drafter's page can be
 * shared, copied or saved with the model's. Nothing in a state needs saving.
 * After `restart` the MTP head lacks the taps for one position, and makes it from its token alone.
 *
 * The path may hold IMAGE_ROW. A drafter knows an image by the model's taps or not at all, and
 * counts positions plainly.
 */
typedef struct {
    const bough_token *path;
    int length;
    const int32_t *pages; /* cover the path, and for `start` MAX_DRAFT_NODES - 1 slots more */
    int state;
} draft_sequence;

typedef struct drafter drafter;

struct drafter {
    const char *kind; /* "model", "mtp", "dflash", "dflash2" or "dspark" */
    backend *device;  /* its own, beside the model's */
    int depth;        /* of the deepest node that it can propose */
    bool stepwise;    /* each `expand` runs the network; otherwise `start` has done the work */
    uint64_t page_bytes, state_bytes; /* what it adds to each of the model's pages and states */

    /* Like a back end's; it reserves its device's pools too. */
    bool (*reserve)(drafter *self, int pages, int states, bough_error *error);

    /* Hands a state to a new sequence, whose pages may hold any number of positions already. */
    void (*restart)(drafter *self, int state);

    /* After each of the model's passes, for each sequence: the pass's `rows` were kept, as the
     * positions from `first` on. While the drafter rests this is the only call, so it puts work off
     * until there are enough rows to make it cheap, but never past the end of a page. */
    bool (*follow)(drafter *self, const draft_sequence *sequence, int first, const int *rows,
                   int count, bough_error *error);

    /* Does the work that was put off, as is needed before a page that is not full is copied. */
    bool (*flush)(drafter *self, const draft_sequence *sequence, bough_error *error);

    /* Begins a tree. Every position but the anchor's has been followed. */
    bool (*start)(drafter *self, const draft_sequence *sequence, bough_error *error);

    /* Proposes the children of nodes[wanted[i]] into out[i]. `wanted` ascends. Each wanted node is
     * above `depth`, has had its parent expanded, and may hold a token from elsewhere. */
    bool (*expand)(drafter *self, const draft_node *nodes, const int *wanted, int count,
                   candidates *out, bough_error *error);

    /* NULL, unless a state keeps something for the next sequence: this drops that. */
    void (*forget)(drafter *self, int state);

    void (*close)(drafter *self);
};

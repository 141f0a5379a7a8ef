/* Prompt lookup, which drafts without a model. It finds where the path's last tokens occurred
 * before, in the path itself or in recent replies, and proposes what followed there. Nothing here
 * allocates after opening. */
#pragma once

#include "engine/speculative/suffixes.h"

enum { MAX_COPIES = 4, REMEMBERED_TOKENS = 1 << 16 };

/* The latest replies, one after another. A reply is matched only by paths of the same scope, which
 * is identified here by 64 bits of its digest. */
typedef struct {
    bough_token *text; /* [REMEMBERED_TOKENS] */
    uint64_t *scopes;  /* [REMEMBERED_TOKENS] */
    suffix_index index;
} reply_memory;

/* Close it after a failure too. */
bool reply_memory_open(reply_memory *replies, bough_error *error);
void reply_memory_close(reply_memory *replies);
void reply_memory_add(reply_memory *replies, uint64_t scope, const bough_token *reply, int count);

/* One sequence's state. */
typedef struct {
    uint64_t scope;
    suffix_index index;
    match_list matches; /* for the current anchor */
    int cursor;         /* where in the path the latest long copy left off; 0 if none */
} lookup;

/* Bit i stands for matches.items[i]. */
typedef uint32_t match_set;

/* A token that some matches agree on. */
typedef struct {
    bough_token token;
    match_set matches;
    int length;  /* of the longest match, including the tree's tokens that it agrees with */
    float share; /* its fraction of the total weight of the matches asked about */
} copied_token;

/* For a new path. */
void lookup_restart(lookup *state, uint64_t scope);
/* Finds the matches for a path that has grown, and returns the set of them all. */
match_set lookup_begin(lookup *state, const reply_memory *replies, const bough_token *path,
                       int length);
/* Lists the tokens that the `asked` matches propose after `depth` tokens, largest share first.
 * Returns their count. */
int lookup_next(const lookup *state, match_set asked, int depth, copied_token out[MAX_COPIES]);

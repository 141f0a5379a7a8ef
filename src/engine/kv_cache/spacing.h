/* Where snapshots stand. A model with recurrent or sliding layers can resume only at one, and
 * each is as large as thousands of tokens' KV. So they stand close together near a sequence's end,
 * and further apart in its past: a change costs at most half as much again as what follows it. */
#pragma once

#include "engine/kv_cache/radix.h"

typedef struct {
    const bough_token *tokens;
    int length;
    const token_list *stops; /* a message ends after one of these */
    int fork;                /* where it leaves what the cache has seen before; may be 0 */
} spaced_prompt;

typedef struct {
    int position; /* INT_MAX if there is none */
    bool pinned;
} snapshot_site;

/* The first after `from`, which has one or is the start. */
snapshot_site spacing_next(const spaced_prompt *prompt, int from);
bool spacing_ends_first_message(const spaced_prompt *prompt, int position);

enum { MAX_THINNED = 128 };

/* Lists the snapshots of a path that its growth has left too close together, and returns their
 * count. `last` is its deepest whole entry. */
int spacing_crowded(radix_entry *last, const cache_mark *path, int length,
                    radix_entry *out[MAX_THINNED]);

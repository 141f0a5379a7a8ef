/* Decides where to take snapshots. A model with recurrent or sliding-window layers can resume only
 * at a snapshot, and each is as large as the KV of thousands of tokens. So snapshots are dense near
 * a sequence's end and sparser further back. After an edit, the tokens recomputed before it are
 * then at most about half as many as those after it. An edit of the last message resumes at its
 * start. */
#pragma once

#include "engine/kv_cache/radix.h"

typedef struct {
    const bough_token *tokens;
    int length;
    const token_list *stops; /* a message ends after one of these */
    int fork;                /* where the prompt diverges from what is cached; may be 0 */
} spaced_prompt;

typedef struct {
    int position; /* INT_MAX if there is none */
    bool pinned;
} snapshot_site;

/* Returns the next snapshot's site after `from`, which is 0 or the position of a snapshot. */
snapshot_site spacing_next(const spaced_prompt *prompt, int from);
bool spacing_ends_first_message(const spaced_prompt *prompt, int position);

enum { MAX_THINNED = 128 };

/* Lists the snapshots that have become too close together as the path has grown, and returns their
 * count. `last` is the path's deepest whole entry. */
int spacing_crowded(const spaced_prompt *prompt, radix_entry *last, const cache_mark *path,
                    int length, radix_entry *out[MAX_THINNED]);

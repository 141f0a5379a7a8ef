/* Removes what a failed download added to the shared cache, unless it left something to resume. A
 * model can be refused only after its config and tokenizer have been fetched, and other programs
 * would list such a leftover as a model. */
#pragma once

#include "hub/cache.h"

typedef struct {
    const hub_repo *repo;
    path_list before;  /* the files that the repository's folder had, as relative paths */
    path_list created; /* paths that were absent and may be removed; a folder precedes its files */
    int folder_lock;   /* shared by all downloads of the repository; or -1 */
} hub_rollback;

/* Calls hub_snapshot_begin, and records what that creates. hub_rollback_end must follow, even if
 * this fails. */
bool hub_rollback_begin(hub_rollback *out, const hub_repo *repo, const hub_listing *listing,
                        bough_error *error);
/* Records a file that is about to be fetched. Weights are never rolled back, and once any have
 * arrived, nothing else is either. */
bool hub_rollback_note(hub_rollback *rollback, const hub_listing *listing, const hub_file *entry,
                       bool is_weights, bough_error *error);
/* After a failure, removes what was recorded, unless another process may be relying on it. */
void hub_rollback_end(hub_rollback *rollback, bool failed);

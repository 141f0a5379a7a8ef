/* Writes the tree's entries to disk on a thread of its own, a batch at a time. That thread never
 * sees the tree: the engine's thread makes every call here, and an entry stays while it is saved.
 */
#pragma once

#include "base/errand.h"
#include "engine/cache/files.h"
#include "engine/cache/radix.h"

enum { SAVED_AT_ONCE = 64 };

typedef struct {
    radix_entry *entry; /* NULL: the snapshot's file is to go */
    stored_entry stored;
    double used_at;
} save_job;

typedef struct {
    const radix_tree *tree;
    const cache_files *files;
    ring unsaved; /* in the order of writing */
    stored_entry unwanted[SAVED_AT_ONCE];
    int unwanted_count;

    errand writer;
    save_job jobs[SAVED_AT_ONCE];
    int job_count;
    disk_quota quota;
    uint8_t stretch[STRETCH_BYTES];
} saver;

/* `finished` is called from the writing thread after each batch. */
bool saver_open(saver *self, const radix_tree *tree, const cache_files *files, uint64_t bound,
                callback finished, bough_error *error);
/* Writes all that is left first. */
void saver_close(saver *self);

/* Queues an entry for writing, or for marking as used if the disk has it. It goes before `later`,
 * or last if that is NULL. Returns what a parent should go before. */
ring *saver_queue(saver *self, radix_entry *entry, double used_at, ring *later);
/* Takes back a finished batch, and sends the next. */
void saver_tend(saver *self);
/* Before an entry is removed: waits for its batch, if it is in one. */
void saver_let_go(saver *self, const radix_entry *entry);
/* The same, and has a snapshot's file removed too. */
void saver_forget(saver *self, const radix_entry *snapshot);

/* Writes the tree's entries to disk on a thread of its own, a batch at a time. That thread never
 * sees the tree: the engine's thread makes every call here, and only closing waits for the disk. */
#pragma once

#include "base/background_job.h"
#include "engine/kv_cache/disk/files.h"
#include "engine/kv_cache/radix.h"

enum { SAVED_AT_ONCE = 64 };

typedef struct {
    radix_entry *entry; /* NULL once it has left the tree; the writing thread never reads this */
    stored_entry stored;
    page_lease lease;
    bool removing; /* the snapshot's file is to go */
    bool checked;  /* as in the entry */
    double used_at;
} save_job;

typedef struct {
    const radix_tree *tree;
    const cache_files *files;
    list_link unsaved; /* in the order of writing */
    cache_key unwanted[SAVED_AT_ONCE];
    int unwanted_count;
    double refreshed_at;
    bough_error trouble; /* has a status once a write has failed, and keeps the first */

    /* The writing thread's, while it is out. */
    background_job writer;
    save_job jobs[SAVED_AT_ONCE];
    int job_count;
    bool refreshing;
    bough_error batch_error;
    disk_quota quota;
    sealer cipher;
    _Atomic double closing_since; /* 0 until then */
} saver;

/* `finished` is called from the writing thread after each batch. */
bool saver_open(saver *self, const radix_tree *tree, const cache_files *files, uint64_t bound,
                callback finished, bough_error *error);
/* First writes what is left, for a few seconds at most. A zeroed one may be closed too. */
void saver_close(saver *self);

/* Queues an entry for writing, or for marking as used if the disk has it. It goes before `later`,
 * or last if that is NULL. Returns what a parent should go before. A snapshot that is not
 * `worth_saving` only has the time noted. */
list_link *saver_queue(saver *self, radix_entry *entry, double used_at, list_link *later);
/* Takes back a finished batch, and sends the next. */
void saver_poll(saver *self);
/* Before an entry is removed: gives up writing it. */
void saver_let_go(saver *self, const radix_entry *entry);
/* The same, and has a snapshot's file removed too. */
void saver_forget(saver *self, const radix_entry *snapshot);

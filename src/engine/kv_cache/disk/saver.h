/* Writes the prefix cache's entries to disk on a background thread, a batch at a time. That thread
 * never touches the radix tree. Only the engine's thread calls these functions, and only opening
 * and closing wait for the disk. */
#pragma once

#include "base/background_job.h"
#include "engine/kv_cache/disk/files.h"
#include "engine/kv_cache/radix.h"

enum { SAVED_AT_ONCE = 64 };

typedef struct {
    radix_entry *entry; /* NULL once it has left the tree; the writing thread never reads this */
    stored_entry stored;
    page_lease lease;
    bool removing; /* delete the snapshot's file instead of writing it */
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
    bough_error trouble; /* the first write error, if there has been one */

    /* These belong to the writing thread while a batch is running. */
    background_job writer;
    save_job jobs[SAVED_AT_ONCE];
    int job_count;
    bool refreshing;
    bough_error batch_error;
    disk_quota quota;
    sealer cipher;
    _Atomic double closing_since; /* 0 until closing starts */
} saver;

/* `finished` is called from the writing thread after each batch. */
bool saver_open(saver *self, const radix_tree *tree, const cache_files *files, uint64_t bound,
                callback finished, bough_error *error);
/* First writes what is left, for a few seconds at most. A zeroed one may be closed too. */
void saver_close(saver *self);

/* Queues an entry to be written, or to have its time of use updated if it is on disk already. It is
 * queued before `later`, or last if that is NULL. Returns the `later` to pass for the entry's
 * parent. A snapshot that is not `worth_saving` is not queued, and only gets its `used_at` set. */
list_link *saver_queue(saver *self, radix_entry *entry, double used_at, list_link *later);
/* Collects a finished batch, and starts the next. */
void saver_poll(saver *self);
/* Abandons any write of the entry. Call it before the entry is removed. */
void saver_let_go(saver *self, const radix_entry *entry);
/* Does the same, and also deletes the snapshot's file. */
void saver_forget(saver *self, const radix_entry *snapshot);

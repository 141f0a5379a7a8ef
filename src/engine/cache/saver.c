#include "engine/cache/saver.h"

/* Evicting an entry may have to wait for its batch. */
enum { BATCH_BYTES = 256 << 20 };

/* A page is of no use without those before it, so it counts as a little older than they are. */
static const double SECONDS_PER_POSITION = 1e-7;

static void write_batch(void *context) {
    saver *self = context;
    for (const save_job *job = self->jobs; job < self->jobs + self->job_count; job++)
        if (job->entry)
            files_write(self->files, &job->stored, job->used_at, &self->quota, self->stretch);
        else
            files_remove_snapshot(self->files, &job->stored, &self->quota);
}

bool saver_open(saver *self, const radix_tree *tree, const cache_files *files, uint64_t bound,
                callback finished, bough_error *error) {
    self->tree = tree;
    self->files = files;
    ring_start(&self->unsaved);
    quota_start(&self->quota, files->folder, bound);
    return errand_open(&self->writer, (callback){write_batch, self}, finished, error);
}

void saver_close(saver *self) {
    if (!self->writer.open) return;
    do {
        errand_await(&self->writer);
        saver_tend(self);
    } while (self->job_count);
    errand_close(&self->writer);
}

ring *saver_queue(saver *self, radix_entry *entry, double used_at, ring *later) {
    entry->used_at = used_at - SECONDS_PER_POSITION * (radix_end(entry) + 1);
    ring_move_before(&entry->unsaved, later ? later : &self->unsaved);
    return &entry->unsaved;
}

static stored_entry describe(const saver *self, const radix_entry *entry) {
    stored_entry stored = {entry->parent->key, entry->count,
                           .page = {PLACE_PAGE, radix_page(self->tree, entry)},
                           .state = {PLACE_CHAIN, entry->state}};
    memcpy(stored.tokens, entry->tokens, sizeof stored.tokens);
    return stored;
}

static void take_back(saver *self) {
    for (; self->job_count > 0; self->job_count--) {
        radix_entry *entry = self->jobs[self->job_count - 1].entry;
        if (entry) entry->saving = false;
    }
}

static void fill_batch(saver *self) {
    while (self->unwanted_count)
        self->jobs[self->job_count++] = (save_job){NULL, self->unwanted[--self->unwanted_count]};
    const page_pool *pool = self->tree->pool;
    size_t bytes = 0;
    while (!ring_is_empty(&self->unsaved) && self->job_count < SAVED_AT_ONCE &&
           bytes < BATCH_BYTES) {
        radix_entry *entry = RING_ITEM(self->unsaved.next, radix_entry, unsaved);
        ring_leave(&entry->unsaved);
        entry->saving = true;
        self->jobs[self->job_count++] = (save_job){entry, describe(self, entry), entry->used_at};
        bytes += pool->page_bytes + (radix_is_snapshot(entry) ? pool->state_bytes : 0);
    }
}

void saver_tend(saver *self) {
    if (errand_is_out(&self->writer)) return;
    take_back(self);
    fill_batch(self);
    if (self->job_count) errand_send(&self->writer);
}

void saver_let_go(saver *self, const radix_entry *entry) {
    if (!entry->saving) return;
    errand_await(&self->writer);
    take_back(self);
}

void saver_forget(saver *self, const radix_entry *snapshot) {
    saver_let_go(self, snapshot);
    /* A file that is missed here ages out like any other. */
    if (self->unwanted_count < SAVED_AT_ONCE)
        self->unwanted[self->unwanted_count++] = describe(self, snapshot);
}

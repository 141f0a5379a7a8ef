#include "engine/kv_cache/disk/loader.h"

#include "base/memory.h"

static void read_share(void *context) {
    file_reader *reader = context;
    loader *self = reader->owner;
    for (; reader->next < self->needed; reader->next += LOADER_THREADS) {
        if (files_read(self->files, &self->entries[reader->next], &reader->cipher)) continue;
        /* The files after the first gap are of no use. */
        size_t gap = reader->next, needed = self->needed;
        while (gap < needed && !atomic_compare_exchange_weak(&self->needed, &needed, gap)) continue;
        return;
    }
}

bool loader_open(loader *self, const cache_files *files, callback finished, bough_error *error) {
    self->files = files;
    for (file_reader *reader = self->readers; reader < self->readers + LOADER_THREADS; reader++) {
        reader->owner = self;
        if (!sealer_open(&reader->cipher, error) ||
            !background_job_open(&reader->thread, (callback){read_share, reader}, finished, error))
            return false;
    }
    return true;
}

void loader_close(loader *self) {
    for (int i = 0; i < LOADER_THREADS; i++) {
        background_job_close(&self->readers[i].thread);
        sealer_close(&self->readers[i].cipher);
    }
    free(self->entries);
}

bool loader_has_ended(loader *self) {
    for (int i = 0; i < LOADER_THREADS; i++)
        if (background_job_is_running(&self->readers[i].thread)) return false;
    return true;
}

bool loader_is_free(loader *self) { return !self->taken && loader_has_ended(self); }

/* If the list of files cannot be allocated, the job reads nothing. */
void loader_send(loader *self, load_job job) {
    size_t count = (size_t)(job.to - job.from) / PAGE_TOKENS + (self->files->pool->state_bytes > 0);
    bough_error ignored;
    self->entry_count = GROW(self->entries, self->entry_capacity, count, &ignored) ? count : 0;
    cache_key key = job.before;
    for (size_t i = 0; i < self->entry_count; i++) {
        int at = job.from + (int)i * PAGE_TOKENS, tokens = MIN(job.to - at, PAGE_TOKENS);
        key = key_after(key, job.path + at, tokens);
        self->entries[i] = (stored_entry){.kind = tokens < PAGE_TOKENS ? FILE_SNAPSHOT : FILE_PAGE,
                                          .key = key,
                                          .page = {PLACE_PAGE, job.kv.pages[at / PAGE_TOKENS]},
                                          .state = {PLACE_STATE, job.kv.state},
                                          .lease = &self->readers[i % LOADER_THREADS].lease};
    }
    self->from = job.from;
    self->to = job.to;
    self->needed = self->entry_count;
    self->taken = true;
    for (size_t i = 0; i < LOADER_THREADS; i++) {
        self->readers[i].next = i;
        self->readers[i].lease = NEW_LEASE;
        background_job_start(&self->readers[i].thread);
    }
}

load_result loader_collect(loader *self) {
    self->taken = false;
    size_t read = self->entry_count;
    for (int i = 0; i < LOADER_THREADS; i++) {
        lease_revoke(&self->readers[i].lease);
        size_t next = self->readers[i].next;
        read = MIN(read, next);
    }
    bool complete = read && read == self->entry_count;
    return (load_result){complete ? self->to : self->from + (int)read * PAGE_TOKENS, complete};
}

#include "engine/kv_cache/disk/loader.h"

#include "base/memory.h"

static void read_job(void *context) {
    loader *self = context;
    while (self->entries_read < self->entry_count &&
           files_read(self->files, &self->entries[self->entries_read], &self->cipher))
        self->entries_read++;
}

bool loader_open(loader *self, const cache_files *files, callback finished, bough_error *error) {
    self->files = files;
    return sealer_open(&self->cipher, error) &&
           background_job_open(&self->reader, (callback){read_job, self}, finished, error);
}

void loader_close(loader *self) {
    background_job_close(&self->reader);
    sealer_close(&self->cipher);
    free(self->entries);
}

bool loader_has_ended(loader *self) { return !background_job_is_running(&self->reader); }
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
                                          .lease = &self->lease};
    }
    self->from = job.from;
    self->to = job.to;
    self->entries_read = 0;
    self->lease = NEW_LEASE;
    self->taken = true;
    background_job_start(&self->reader);
}

load_result loader_collect(loader *self) {
    lease_revoke(&self->lease);
    self->taken = false;
    size_t read = self->entries_read;
    bool complete = read && read == self->entry_count;
    return (load_result){complete ? self->to : self->from + (int)read * PAGE_TOKENS, complete};
}

#include "engine/cache/loader.h"

static bool needs_state(const loader *self) { return self->files->pool->state_bytes > 0; }

static bool read_entry(loader *self, cache_key before, int count) {
    const load_job *job = &self->job;
    stored_entry entry = {before, count,
                          .page = {PLACE_PAGE, job->kv.pages[self->reached / PAGE_TOKENS]},
                          .state = {PLACE_STATE, job->kv.state}};
    memcpy(entry.tokens, job->path + self->reached, (size_t)count * sizeof *entry.tokens);
    if (self->cancelled || !files_read(self->files, &entry, self->stretch)) return false;
    self->reached += count;
    return true;
}

static void read_job(void *context) {
    loader *self = context;
    const load_job *job = &self->job;
    cache_key key = job->before;
    while (job->to - self->reached >= PAGE_TOKENS) {
        if (!read_entry(self, key, PAGE_TOKENS)) return;
        key = key_after(key, job->path + self->reached - PAGE_TOKENS);
    }
    self->complete = !needs_state(self) || read_entry(self, key, job->to - self->reached);
}

bool loader_open(loader *self, const cache_files *files, callback finished, bough_error *error) {
    self->files = files;
    return errand_open(&self->reader, (callback){read_job, self}, finished, error);
}

int loader_reach(const loader *self, const radix_entry *start, int in_memory,
                 const cache_mark *path, int length) {
    cache_key key = start->key;
    for (int at = radix_end(start), furthest = 0;; at += PAGE_TOKENS) {
        int more = needs_state(self) ? files_snapshot(self->files, key, path + at, length - at) : 0;
        if (more >= 0) furthest = at + more;
        if (length - at < PAGE_TOKENS) return furthest;
        key = key_after(key, path + at);
        if (at + PAGE_TOKENS > in_memory && !files_have_page(self->files, key)) return furthest;
    }
}

void loader_send(loader *self, load_job job) {
    self->job = job;
    self->reached = job.from;
    self->complete = false;
    self->cancelled = false;
    errand_send(&self->reader);
}

void loader_cancel(loader *self) {
    self->cancelled = true;
    errand_await(&self->reader);
}

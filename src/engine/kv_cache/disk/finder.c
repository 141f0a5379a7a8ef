#include "engine/kv_cache/disk/finder.h"

#include "base/memory.h"

/* A query, as the searching thread sees it. Positions count from the query's start. */
typedef struct {
    const cache_files *files;
    const cache_mark *marks;
    int length;
    cache_key *keys; /* [page]: the key of the path up to that page's start */
} search;

/* Counts the path's leading pages that are in memory or on disk. The disk evicts a path's later
 * pages first, so it holds a prefix of them, whose end a binary search finds. If damage has left a
 * gap, the load stops there. */
static int whole_pages(const search *self, int in_memory) {
    int low = in_memory / PAGE_TOKENS, high = self->length / PAGE_TOKENS;
    /* Probe the first page first: most prompts are not on disk at all. */
    for (int probe = low + 1; low < high; probe = (low + high + 1) / 2) {
        if (files_have(self->files, FILE_PAGE, self->keys[probe]))
            low = probe;
        else
            high = probe - 1;
    }
    return low;
}

/* Returns the last position up to `last` that has a snapshot on disk, or -1. */
static int latest_snapshot(const search *self, int last) {
    cache_file_list names = {0};
    if (!cache_folder_names(self->files->folder, FILE_SNAPSHOT, &names) || !names.count) last = -1;
    cache_files_sort_by_name(&names);
    for (; last >= 0; last--) {
        int count = last % PAGE_TOKENS;
        cache_key key =
            key_after(self->keys[last / PAGE_TOKENS], self->marks + last - count, count);
        cache_file_name name = files_name(FILE_SNAPSHOT, key);
        if (cache_files_contain(&names, &name) && files_have(self->files, FILE_SNAPSHOT, key))
            break;
    }
    free(names.items);
    return last;
}

static int find(const cache_files *files, const disk_query *query, const cache_mark *marks) {
    bough_error ignored;
    int length = query->to - query->from, pages = length / PAGE_TOKENS;
    search self = {files, marks, length, NEW_ARRAY(cache_key, (size_t)pages + 1, &ignored)};
    if (!self.keys) return 0;
    self.keys[0] = query->before;
    for (int page = 0; page < pages; page++)
        self.keys[page + 1] = key_after(self.keys[page], marks + page * PAGE_TOKENS, PAGE_TOKENS);
    int found = whole_pages(&self, query->in_memory - query->from) * PAGE_TOKENS;
    if (files->pool->state_bytes)
        found = latest_snapshot(&self, MIN(found + PAGE_TOKENS - 1, length));
    free(self.keys);
    return found < 0 ? 0 : query->from + found;
}

static void find_batch(void *context) {
    disk_finder *self = context;
    for (int i = 0; i < self->job_count; i++)
        self->jobs[i].found =
            find(self->files, &self->jobs[i].query, self->marks + self->jobs[i].first_mark);
}

bool finder_open(disk_finder *self, const cache_files *files, callback finished,
                 bough_error *error) {
    self->files = files;
    return background_job_open(&self->searcher, (callback){find_batch, self}, finished, error);
}

void finder_close(disk_finder *self) {
    background_job_close(&self->searcher);
    free(self->marks);
}

bool finder_ask(disk_finder *self, disk_query query, const cache_mark *path) {
    if (self->sent || self->job_count == FOUND_AT_ONCE) return false;
    size_t count = (size_t)(query.to - query.from);
    bough_error ignored;
    if (!GROW(self->marks, self->mark_capacity, self->mark_count + count, &ignored)) {
        *query.answer = 0;
        return true;
    }
    memcpy(self->marks + self->mark_count, path + query.from, count * sizeof *path);
    self->jobs[self->job_count].query = query;
    self->jobs[self->job_count++].first_mark = self->mark_count;
    self->mark_count += count;
    return true;
}

void finder_withdraw(disk_finder *self, const int *answer) {
    for (int i = 0; i < self->job_count; i++)
        if (self->jobs[i].query.answer == answer) self->jobs[i].query.answer = NULL;
}

void finder_send(disk_finder *self) {
    if (self->sent || !self->job_count) return;
    self->sent = true;
    background_job_start(&self->searcher);
}

void finder_collect(disk_finder *self) {
    if (!self->sent || background_job_is_running(&self->searcher)) return;
    for (int i = 0; i < self->job_count; i++)
        if (self->jobs[i].query.answer) *self->jobs[i].query.answer = self->jobs[i].found;
    self->sent = false;
    self->job_count = 0;
    self->mark_count = 0;
}

#include "engine/kv_cache/disk/saver.h"

#include "base/clock.h"

#include <errno.h>
#include <math.h>

enum {
    REFRESH_SECONDS = 3600, /* files expire while the server is idle too */
    /* How long after closing starts the saver may still update times of use, count the folder, and
     * start writes. */
    MARKING_SECONDS = 1,
    COUNTING_SECONDS = 3,
    CLOSING_SECONDS = 5,
    SAVED_AT_CLOSE = 4,
};

/* A page is useless without the pages before it, so it is dated slightly older and evicted
 * first. */
static const double SECONDS_PER_POSITION = 1e-7;

/* ---- The writing thread ---- */

static bool has_been_closing(const saver *self, double seconds) {
    double since = self->closing_since;
    return since != 0 && clock_seconds() - since > seconds;
}

/* If an entry had to be computed although its file exists, the file may be damaged. It is therefore
 * verified once. */
static void save_entry(saver *self, const save_job *job) {
    const stored_entry *stored = &job->stored;
    cache_file_name name = files_name(stored->kind, stored->key);
    if (job->removing) {
        quota_remove(&self->quota, &name);
        return;
    }
    bool is_sound = job->checked || files_verify(self->files, stored, &self->cipher);
    if (is_sound && cache_folder_touch(self->files->folder, &name, job->used_at)) return;
    if (is_sound && errno != ENOENT)
        error_system(&self->batch_error, "cannot mark a file as used");
    else
        files_write(self->files, stored, job->used_at, &self->quota, &self->cipher,
                    &self->batch_error);
}

static void write_batch(void *context) {
    saver *self = context;
    if (self->refreshing) quota_refresh(&self->quota);
    for (const save_job *job = self->jobs; job < self->jobs + self->job_count; job++)
        if (!has_been_closing(self, job->checked ? MARKING_SECONDS : CLOSING_SECONDS))
            save_entry(self, job);
}

/* ---- The engine's thread ---- */

bool saver_open(saver *self, const radix_tree *tree, const cache_files *files, uint64_t bound,
                callback finished, bough_error *error) {
    self->tree = tree;
    self->files = files;
    self->refreshed_at = cache_folder_now();
    list_init(&self->unsaved);
    quota_open(&self->quota, files->folder, bound);
    return quota_check_disk(&self->quota, files_bytes(files, FILE_SNAPSHOT), error) &&
           sealer_open(&self->cipher, error) &&
           background_job_open(&self->writer, (callback){write_batch, self}, finished, error);
}

/* Returns the most recently used snapshot that is only in memory, or NULL. */
static radix_entry *latest_unsaved(const radix_tree *tree) {
    radix_entry *latest = NULL;
    for (list_link *link = tree->idle.next; link != &tree->idle; link = link->next) {
        radix_entry *entry = LIST_ITEM(link, radix_entry, idle);
        if (!radix_is_snapshot(entry) || entry->worth_saving || radix_end(entry) < PAGE_TOKENS)
            continue;
        if (!latest || entry->used_at > latest->used_at ||
            (entry->used_at == latest->used_at && radix_end(entry) > radix_end(latest)))
            latest = entry;
    }
    return latest;
}

/* Also saves the latest few snapshots, since it is too early to tell whether their conversations
 * will continue. */
static void finish_writing(saver *self) {
    self->closing_since = clock_seconds();
    self->quota.deadline = self->closing_since + COUNTING_SECONDS;
    radix_entry *latest;
    for (int i = 0; i < SAVED_AT_CLOSE && (latest = latest_unsaved(self->tree)); i++) {
        latest->worth_saving = true;
        saver_queue(self, latest, latest->used_at, NULL);
    }
    do {
        background_job_wait(&self->writer);
        saver_poll(self);
    } while (self->job_count);
}

void saver_close(saver *self) {
    if (self->writer.open) finish_writing(self);
    background_job_close(&self->writer);
    sealer_close(&self->cipher);
    quota_close(&self->quota);
}

list_link *saver_queue(saver *self, radix_entry *entry, double used_at, list_link *later) {
    entry->used_at = used_at;
    bool wanted =
        radix_is_snapshot(entry) ? entry->worth_saving : files_bytes(self->files, FILE_PAGE) > 0;
    if (!wanted) return later;
    list_move_before(&entry->unsaved, later ? later : &self->unsaved);
    return &entry->unsaved;
}

static void take_back(saver *self) {
    for (; self->job_count > 0; self->job_count--) {
        radix_entry *entry = self->jobs[self->job_count - 1].entry;
        if (entry) entry->saving = false;
    }
    if (!self->trouble.status && self->batch_error.status) self->trouble = self->batch_error;
}

static void add_job(saver *self, radix_entry *entry) {
    save_job *job = &self->jobs[self->job_count++];
    *job = (save_job){
        .entry = entry,
        .stored = {.kind = radix_is_snapshot(entry) ? FILE_SNAPSHOT : FILE_PAGE,
                   .key = entry->key,
                   .page = {PLACE_PAGE, radix_page(self->tree, entry)},
                   .state = {PLACE_CHAIN, entry->state},
                   .lease = &job->lease},
        .lease = NEW_LEASE,
        .checked = entry->checked,
        .used_at = entry->used_at - SECONDS_PER_POSITION * (radix_end(entry) + 1),
    };
    list_unlink(&entry->unsaved);
    entry->saving = entry->checked = true;
}

void saver_poll(saver *self) {
    if (background_job_is_running(&self->writer)) return;
    take_back(self);
    while (self->unwanted_count)
        self->jobs[self->job_count++] = (save_job){
            .stored = {.kind = FILE_SNAPSHOT, .key = self->unwanted[--self->unwanted_count]},
            .removing = true};
    while (!list_is_empty(&self->unsaved) && self->job_count < SAVED_AT_ONCE)
        add_job(self, LIST_ITEM(self->unsaved.next, radix_entry, unsaved));
    double now = cache_folder_now();
    self->refreshing = fabs(now - self->refreshed_at) > REFRESH_SECONDS;
    if (self->refreshing) self->refreshed_at = now;
    if (self->job_count || self->refreshing) background_job_start(&self->writer);
}

void saver_let_go(saver *self, const radix_entry *entry) {
    for (save_job *job = self->jobs; entry->saving && job < self->jobs + self->job_count; job++) {
        if (job->entry != entry) continue;
        lease_revoke(&job->lease);
        job->entry = NULL;
    }
}

void saver_forget(saver *self, const radix_entry *snapshot) {
    saver_let_go(self, snapshot);
    /* If the list is full, the file stays until it expires or is evicted. */
    if (snapshot->worth_saving && self->unwanted_count < SAVED_AT_ONCE)
        self->unwanted[self->unwanted_count++] = snapshot->key;
}

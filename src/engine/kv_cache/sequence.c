#include "engine/kv_cache/sequence.h"

#include "base/clock.h"

#include <limits.h>

enum {
    LEAST_GAIN = 16, /* the fewest tokens that repay restoring a state or waiting for the disk */
    DISK_TRIES = 3,  /* each failed load removes a file, and the next finds an earlier snapshot */
    COSTLY_PROMPT = 2048, /* a prefill this long has its snapshot saved even without a follow-up */
};
/* For up to QUICK_LOOKUP_SECONDS, a sequence that waits for a disk look-up keeps its place ahead of
 * other prompts. After SLOW_LOOKUP_SECONDS it starts to prefill, and skips ahead if the answer
 * still arrives in time. */
static const double QUICK_LOOKUP_SECONDS = 0.02, SLOW_LOOKUP_SECONDS = 2;

static bool needs_state(const cache_store *cache) { return cache->pool.state_bytes > 0; }
static int shared_pages(const kv_sequence *self) { return radix_end(self->last) / PAGE_TOKENS; }
static place page_at(int32_t page) { return (place){PLACE_PAGE, page}; }

/* ---- Pages ---- */

/* Grows the sequence to `total` pages. They must be available, and they keep their old bytes. */
static void take_pages(cache_store *cache, kv_sequence *self, int total) {
    page_list *kv = &self->kv;
    if (total > kv->count) cache_free_pages(cache, total - kv->count);
    while (kv->count < total) kv->pages[kv->count++] = pages_take(&cache->pool);
}

/* A page that has held only rejected drafts usually needs no cleaning. But a snapshot saves its
 * page's unused slots to disk, and those must not hold another request's drafts. */
static void clean_page(cache_store *cache, const kv_sequence *self, int32_t page) {
    uint64_t borrower = cache->borrowers[page];
    if (cache->disk && needs_state(cache) && borrower && borrower != self->serial)
        cache->pool.dirty[page] = true;
    pages_clean(&cache->pool, page);
    cache->borrowers[page] = self->serial;
}

bool sequence_cover(cache_store *cache, kv_sequence *self, int positions) {
    int had = self->kv.count;
    if (pages_needed(positions) - had > cache_available(cache)) return false;
    take_pages(cache, self, pages_needed(positions));
    for (int i = had; i < self->kv.count; i++) clean_page(cache, self, self->kv.pages[i]);
    return true;
}

static void give_pages(cache_store *cache, kv_sequence *self, int kept, bool dirty) {
    while (self->kv.count > kept) pages_give(&cache->pool, self->kv.pages[--self->kv.count], dirty);
}

/* Replaces the sequence's pages with the shared pages on the path to `last`. */
static void share_path(cache_store *cache, kv_sequence *self, radix_entry *last) {
    radix_tree *tree = &cache->tree;
    give_pages(cache, self, shared_pages(self), true);
    for (radix_entry *entry = last; entry->parent; entry = entry->parent) {
        radix_use(tree, entry);
        self->kv.pages[entry->start / PAGE_TOKENS] = radix_page(tree, entry);
    }
    for (radix_entry *entry = self->last; entry->parent; entry = entry->parent)
        radix_leave(tree, entry);
    self->last = last;
    self->kv.count = shared_pages(self);
    self->computed = radix_end(last);
    self->moved = true;
}

/* ---- Adding to the cache ---- */

static void save(cache_store *cache, const kv_sequence *self, radix_entry *entry) {
    if (cache->disk) saver_queue(&cache->disk->saving, entry, self->started_at, NULL);
}

/* Adds the sequence's newly filled pages to the tree. If another sequence has already added the
 * same page, its bits are identical, so that one is shared instead. */
static void publish_pages(cache_store *cache, kv_sequence *self, bool from_disk) {
    while (self->computed - radix_end(self->last) >= PAGE_TOKENS) {
        const cache_mark *tokens = self->marks + radix_end(self->last);
        int32_t *page = &self->kv.pages[shared_pages(self)];
        radix_entry *entry = radix_child(self->last, tokens, PAGE_TOKENS, false);
        if (entry) {
            radix_use(&cache->tree, entry);
            pages_give(&cache->pool, *page, true);
            *page = radix_page(&cache->tree, entry);
        } else {
            entry = radix_add(&cache->tree, self->last, tokens, PAGE_TOKENS, *page, NO_PAGE);
            entry->checked = from_disk;
            save(cache, self, entry);
        }
        self->last = entry;
    }
}

/* The drafter may have deferred storing its KV for the partly filled page. */
static bool flush_drafter(const cache_store *cache, const kv_sequence *self) {
    drafter *draft_model = cache->pool.config.draft_model;
    const draft_sequence sequence = {self->path, self->computed, self->kv.pages, self->kv.state};
    bough_error ignored; /* the drafter's next call reports it */
    return !draft_model || !draft_model->page_bytes || self->moved ||
           draft_model->flush(draft_model, &sequence, &ignored);
}

static int32_t copy_of_rest(cache_store *cache, const kv_sequence *self) {
    page_pool *pool = &cache->pool;
    int32_t page = pages_take(pool);
    if (self->kv.count > shared_pages(self))
        pages_copy(pool, page_at(page), page_at(self->kv.pages[shared_pages(self)]));
    else
        clean_page(cache, self, page);
    return page;
}

/* Caches the positions after the last whole page, with the state if the model has one. A sequence
 * that is stopping (`parting`) hands over its own page instead of a copy. Returns NULL if there is
 * no room, which only costs time later. */
static radix_entry *keep_rest(cache_store *cache, kv_sequence *self, bool parting) {
    page_pool *pool = &cache->pool;
    const cache_mark *tokens = self->marks + radix_end(self->last);
    int count = self->computed - radix_end(self->last);
    radix_entry *entry = radix_child(self->last, tokens, count, needs_state(cache));
    if (entry) {
        radix_touch(&cache->tree, entry);
        return entry;
    }
    bool copied = !parting || !count;
    if (!flush_drafter(cache, self) || !cache_free_pages(cache, copied + pages_in_chain(pool)))
        return NULL;
    int32_t page = copied ? copy_of_rest(cache, self) : self->kv.pages[--self->kv.count];
    int32_t state = pages_take_chain(pool);
    pages_copy(pool, (place){PLACE_CHAIN, state}, (place){PLACE_STATE, self->kv.state});
    return radix_add(&cache->tree, self->last, tokens, count, page, state);
}

static spaced_prompt prompt_of(const cache_store *cache, const kv_sequence *self) {
    return (spaced_prompt){self->path, self->prompt, &cache->pool.config.stops, self->fork};
}

static void plan_snapshot(const cache_store *cache, kv_sequence *self) {
    const spaced_prompt prompt = prompt_of(cache, self);
    bool wanted = needs_state(cache) && !self->uncached;
    self->next = wanted ? spacing_next(&prompt, self->computed) : (snapshot_site){INT_MAX};
}

/* Whether a saved snapshot lies less than a page before this one. */
static bool follows_saved(const kv_sequence *self, const radix_entry *snapshot) {
    const radix_entry *parents[] = {snapshot->parent, snapshot->parent->parent};
    for (size_t i = 0; i < COUNT_OF(parents) && parents[i]; i++)
        for (const radix_entry *other = parents[i]->children; other; other = other->sibling) {
            int gap = radix_end(snapshot) - radix_end(other);
            if (other->worth_saving && gap > 0 && gap < PAGE_TOKENS &&
                radix_is_on(other, self->marks, radix_end(snapshot)))
                return true;
        }
    return false;
}

static bool is_costly(const kv_sequence *self) {
    return MIN(self->computed, self->prompt) - self->resumed_at >= COSTLY_PROMPT;
}

/* Most requests have no follow-up, and saving a snapshot of each would wear out an SSD. So a
 * snapshot is saved only if its conversation has had a follow-up before, or if it is costly to
 * recompute. */
static void consider_saving(const kv_sequence *self, radix_entry *snapshot, bool costly) {
    if ((self->follows_up || costly) && !follows_saved(self, snapshot))
        snapshot->worth_saving = true;
}

/* A conversation resumes from each of its snapshots once. A pinned snapshot, or one that has been
 * resumed before, is a prefix that different requests share, so resuming there does not make this
 * request a follow-up. */
static void note_resumed(cache_store *cache, kv_sequence *self, radix_entry *snapshot) {
    self->follows_up |= !snapshot->pinned && !snapshot->resumed;
    snapshot->resumed = true;
    consider_saving(self, snapshot, true);
    save(cache, self, snapshot);
}

static radix_entry *keep_snapshot(cache_store *cache, kv_sequence *self, bool pinned) {
    radix_entry *snapshot = keep_rest(cache, self, false);
    plan_snapshot(cache, self);
    if (snapshot) snapshot->pinned |= pinned;
    return snapshot;
}

static void make_snapshot(cache_store *cache, kv_sequence *self, bool pinned) {
    radix_entry *snapshot = keep_snapshot(cache, self, pinned);
    if (!snapshot) return;
    bool ends_prompt = self->next.position == INT_MAX;
    consider_saving(self, snapshot, (pinned || ends_prompt) && is_costly(self));
    save(cache, self, snapshot);
}

int sequence_rows_allowed(const kv_sequence *self, int length) {
    return MIN(self->next.position, length) - self->computed;
}

void sequence_advance(cache_store *cache, kv_sequence *self) {
    give_pages(cache, self, pages_needed(self->computed), false);
    if (self->uncached) return;
    publish_pages(cache, self, false);
    if (self->computed == self->next.position) make_snapshot(cache, self, self->next.pinned);
}

/* ---- Resuming from memory ---- */

typedef struct {
    int position;
    radix_entry *last, *rest; /* as in a match */
} resume_point;

static resume_point resume_point_in(cache_store *cache, radix_match match) {
    if (!needs_state(cache)) return (resume_point){match.length, match.last, match.rest};
    if (!match.snapshot) return (resume_point){0, &cache->tree.root};
    return (resume_point){radix_end(match.snapshot), match.snapshot->parent, match.snapshot};
}

static radix_match match_of(cache_store *cache, const kv_sequence *self, int length) {
    return radix_find(&cache->tree, self->marks, self->uncached ? 0 : length - 1);
}

static void resume_at(cache_store *cache, kv_sequence *self, resume_point from) {
    page_pool *pool = &cache->pool;
    share_path(cache, self, from.last);
    if (from.rest) {
        radix_touch(&cache->tree, from.rest);
        pages_copy(pool, (place){PLACE_STATE, self->kv.state},
                   (place){PLACE_CHAIN, from.rest->state});
        if (radix_is_snapshot(from.rest)) note_resumed(cache, self, from.rest);
    }
    if (from.rest && from.position > self->computed) {
        /* Taking a page may evict the source, but that does not change the source's bytes. */
        int32_t source = radix_page(&cache->tree, from.rest);
        take_pages(cache, self, self->kv.count + 1);
        int32_t own = self->kv.pages[self->kv.count - 1];
        if (own != source) pages_copy(pool, page_at(own), page_at(source));
    }
    self->computed = from.position;
    self->resumed_at = MAX(self->resumed_at, from.position);
    plan_snapshot(cache, self);
}

int sequence_demand(cache_store *cache, const kv_sequence *self, int length) {
    if (self->last) return MAX(pages_needed(length) - self->kv.count, 0);
    const radix_entry *in_use = resume_point_in(cache, match_of(cache, self, length)).last;
    while (!in_use->users) in_use = in_use->parent;
    return pages_needed(length) - radix_end(in_use) / PAGE_TOKENS;
}

static void forget_answer(kv_sequence *self) {
    self->asked = false;
    self->asked_at = 0;
    self->on_disk = NO_ANSWER;
}

void sequence_start(cache_store *cache, kv_sequence *self, int length) {
    radix_match match = match_of(cache, self, length);
    self->kv.state = pages_take_state(&cache->pool);
    self->last = &cache->tree.root;
    self->serial = ++cache->last_serial;
    self->fork = match.length;
    self->disk_limit = INT_MAX;
    self->disk_tries = cache->disk && !self->uncached ? DISK_TRIES : 0;
    self->started_at = cache_folder_now();
    forget_answer(self);
    resume_at(cache, self, resume_point_in(cache, match));
    /* The sliding window still holds an earlier sequence's keys, which a snapshot would save to
     * disk. */
    page_pool *pool = &cache->pool;
    if (self->disk_tries && !self->computed && pool->config.has_window)
        pages_zero(pool, (place){PLACE_STATE, self->kv.state}, pool->stretch, pool->stretch_bytes);
}

/* ---- Resuming from disk ---- */

static void start_load(cache_store *cache, kv_sequence *self, radix_entry *last, int position) {
    while (radix_end(last) > position) last = last->parent;
    share_path(cache, self, last);
    /* A snapshot comes with a page, even if it has no token in it. */
    take_pages(cache, self, position / PAGE_TOKENS + needs_state(cache));
    self->disk_tries = MAX(self->disk_tries - 1, 0);
    self->loading = true;
    forget_answer(self);
    loader_send(&cache->disk->loading,
                (load_job){self->marks, self->kv, last->key, self->computed, position});
}

/* Keeps the pages that were loaded, even after a failure. Returns whether the sequence can continue
 * from them. */
static bool collect_load(cache_store *cache, kv_sequence *self) {
    load_result loaded = loader_collect(&cache->disk->loading);
    self->loading = false;
    self->computed = loaded.reached;
    give_pages(cache, self, pages_needed(self->computed), true);
    publish_pages(cache, self, true);
    return loaded.complete || !needs_state(cache);
}

void sequence_finish_load(cache_store *cache, kv_sequence *self, int length) {
    if (!self->loading || !loader_has_ended(&cache->disk->loading)) return;
    if (!collect_load(cache, self)) {
        /* The next look-up must not find the same snapshot behind the same missing page. */
        self->disk_limit = self->computed + PAGE_TOKENS - 1;
        resume_at(cache, self, resume_point_in(cache, match_of(cache, self, length)));
        return;
    }
    self->disk_tries = 0;
    self->resumed_at = MAX(self->resumed_at, self->computed);
    if (!needs_state(cache)) return;
    const spaced_prompt prompt = prompt_of(cache, self);
    radix_entry *snapshot =
        keep_snapshot(cache, self, spacing_ends_first_message(&prompt, self->computed));
    if (!snapshot) return;
    snapshot->worth_saving = snapshot->checked = true;
    note_resumed(cache, self, snapshot);
}

/* Sends a look-up, or answers it at once if the disk could have nothing worth loading. */
static void ask_disk(cache_store *cache, kv_sequence *self, radix_match match, int length) {
    int to = MIN(length - 1, self->disk_limit);
    if (!needs_state(cache)) to -= to % PAGE_TOKENS;
    if (self->asked_at == 0) self->asked_at = clock_seconds();
    if (to < self->computed + LEAST_GAIN) {
        self->on_disk = 0;
        return;
    }
    const disk_query query = {.before = self->last->key,
                              .from = radix_end(self->last),
                              .to = to,
                              .in_memory = MIN(radix_end(match.last), to),
                              .answer = &self->on_disk};
    self->asked = finder_ask(&cache->disk->finding, query, self->marks);
}

static sequence_readiness await_answer(kv_sequence *self) {
    double waited = clock_seconds() - self->asked_at;
    if (waited > SLOW_LOOKUP_SECONDS) self->disk_tries = 0;
    return !self->disk_tries               ? SEQUENCE_READY
           : waited < QUICK_LOOKUP_SECONDS ? SEQUENCE_ALMOST_READY
                                           : SEQUENCE_WAITING;
}

static sequence_readiness try_disk(cache_store *cache, kv_sequence *self, radix_match match,
                                   int length) {
    if (!self->asked && self->on_disk == NO_ANSWER) ask_disk(cache, self, match, length);
    if (self->on_disk == NO_ANSWER) return await_answer(self);
    if (self->on_disk < self->computed + LEAST_GAIN) {
        self->disk_tries = 0;
        return SEQUENCE_READY;
    }
    if (loader_is_free(&cache->disk->loading)) start_load(cache, self, match.last, self->on_disk);
    return SEQUENCE_WAITING;
}

sequence_readiness sequence_ready(cache_store *cache, kv_sequence *self, int length) {
    if (self->loading) return SEQUENCE_WAITING;
    radix_match match = match_of(cache, self, length);
    resume_point further = resume_point_in(cache, match);
    if (further.position >= self->computed + LEAST_GAIN) {
        resume_at(cache, self, further);
        match = match_of(cache, self, length); /* taking a page may have evicted a part of it */
    }
    /* A sequence that has stopped waiting may still get its look-up's answer. */
    return self->disk_tries || self->asked_at != 0 ? try_disk(cache, self, match, length)
                                                   : SEQUENCE_READY;
}

/* ---- Stopping ---- */

static void keep_end(cache_store *cache, kv_sequence *self) {
    if (!needs_state(cache)) {
        if (self->computed > radix_end(self->last)) keep_rest(cache, self, true);
        return;
    }
    if (self->computed < LEAST_GAIN) return;
    radix_entry *end = keep_rest(cache, self, true);
    /* A client that has given up on a long prompt will send it again. */
    if (end) consider_saving(self, end, self->computed < self->prompt && is_costly(self));
    radix_entry *crowded[MAX_THINNED];
    const spaced_prompt prompt = prompt_of(cache, self);
    int count = spacing_crowded(&prompt, self->last, self->marks, self->computed, crowded);
    while (count > 0) cache_drop_snapshot(cache, crowded[--count]);
}

/* Releases the path and marks it as just used, with its snapshots. It goes from the deepest entry
 * up, so that eviction also starts at the path's end. */
static void leave_path(cache_store *cache, const kv_sequence *self) {
    saver *saving = cache->disk ? &cache->disk->saving : NULL;
    double now = cache_folder_now();
    list_link *later = NULL;
    for (radix_entry *entry = self->last; entry; entry = entry->parent) {
        for (radix_entry *child = entry->children; child; child = child->sibling) {
            if (!radix_is_snapshot(child) || !radix_is_on(child, self->marks, self->computed))
                continue;
            radix_touch(&cache->tree, child);
            consider_saving(self, child, false);
            if (saving) later = saver_queue(saving, child, now, later);
        }
        if (!entry->parent) break;
        radix_leave(&cache->tree, entry);
        if (saving) later = saver_queue(saving, entry, now, later);
    }
}

void sequence_stop(cache_store *cache, kv_sequence *self, bool sound) {
    if (cache->disk) finder_withdraw(&cache->disk->finding, &self->on_disk);
    if (self->loading) sound = collect_load(cache, self);
    if (sound && !self->uncached) keep_end(cache, self);
    give_pages(cache, self, shared_pages(self), true);
    leave_path(cache, self);
    pages_give_state(&cache->pool, self->kv.state);
    self->kv.count = self->computed = 0;
    self->last = NULL;
}

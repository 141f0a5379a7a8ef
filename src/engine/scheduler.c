#include "engine/scheduler.h"

#include "base/clock.h"

#include <limits.h>

enum {
    /* A request that has been overtaken for PATIENCE_SECONDS gets the highest priority for
     * TURN_SECONDS. So even under a flood of more urgent work, the oldest request gets a fifth of
     * the time. */
    PATIENCE_SECONDS = 20,
    TURN_SECONDS = 5,
    SAME_WORK_TOKENS = 32,
};

static bool is_running(const bough_request *request) { return request->sequence.last != NULL; }

static int uncomputed(const bough_request *request) {
    return request->length - request->sequence.computed;
}

static bool is_decoding(const bough_request *request) {
    return is_running(request) && !request->sequence.loading && request->usage.reply_tokens > 0 &&
           uncomputed(request) == 1;
}

/* ---- The order ---- */

/* Lower goes first. */
static int64_t urgency(const scheduler *queue, const bough_request *request) {
    return request == queue->turn ? INT64_MIN : request->options.priority;
}

static bool goes_before(const scheduler *queue, const bough_request *a, const bough_request *b) {
    int64_t first = urgency(queue, a), second = urgency(queue, b);
    return first != second ? first < second : a->arrival < b->arrival;
}

static void sort(scheduler *queue) {
    bough_request **requests = queue->requests;
    for (int i = 1; i < queue->count; i++) {
        bough_request *next = requests[i];
        int at = i;
        for (; at > 0 && goes_before(queue, next, requests[at - 1]); at--)
            requests[at] = requests[at - 1];
        requests[at] = next;
    }
}

void scheduler_add(scheduler *queue, bough_request *request) {
    INVARIANT(queue->count < (int)COUNT_OF(queue->requests));
    request->arrival = ++queue->arrivals;
    queue->requests[queue->count++] = request;
}

/* ---- Admission and preemption ---- */

/* Frees the request's pages and state. When it runs again, whatever the prefix cache has not kept
 * is recomputed, with the same bits. A request that has ended leaves the same way. */
static void preempt(scheduler *queue, bough_request *request) {
    sequence_stop(queue->cache, &request->sequence, request->error.status == BOUGH_OK);
    queue->running--;
}

void scheduler_remove(scheduler *queue, int index) {
    bough_request *request = queue->requests[index];
    if (is_running(request)) preempt(queue, request);
    if (queue->turn == request) queue->turn = NULL;
    queue->count--;
    for (int i = index; i < queue->count; i++) queue->requests[i] = queue->requests[i + 1];
}

static bough_request *last_running(const scheduler *queue) {
    for (int i = queue->count - 1; i >= 0; i--)
        if (is_running(queue->requests[i])) return queue->requests[i];
    return NULL;
}

/* Counts the pages that the running requests still need for their current paths. With `growth`, it
 * adds one for each request that may need more, so that a new request is not preempted as soon as
 * it starts. */
static int promised_pages(const scheduler *queue, bool growth) {
    int pages = 0;
    for (int i = 0; i < queue->count; i++) {
        const bough_request *request = queue->requests[i];
        if (!is_running(request)) continue;
        pages += sequence_demand(queue->cache, &request->sequence, request->length);
        pages += growth && pages_needed(request->length) < pages_needed(request->limit);
    }
    return pages;
}

/* Collects every finished load, whatever its priority, because a more urgent request may be waiting
 * for the loader. */
static void collect_from_disk(scheduler *queue) {
    if (!queue->cache->disk) return;
    finder_collect(&queue->cache->disk->finding);
    for (int i = 0; i < queue->count; i++) {
        bough_request *request = queue->requests[i];
        sequence_finish_load(queue->cache, &request->sequence, request->length);
    }
}

/* Preempts the least urgent requests until the others' pages are available. The pool holds a full
 * context, so the most urgent request always keeps running. */
static void keep_promises(scheduler *queue) {
    while (promised_pages(queue, false) > cache_available(queue->cache))
        preempt(queue, last_running(queue));
}

static bool can_start(const scheduler *queue, const bough_request *request) {
    return queue->running < queue->parallel &&
           sequence_demand(queue->cache, &request->sequence, request->length) +
                   promised_pages(queue, true) <=
               cache_available(queue->cache);
}

/* Preempts less urgent requests as far as that is needed. False if it still cannot start. */
static bool make_room_for(scheduler *queue, const bough_request *request) {
    while (!can_start(queue, request)) {
        bough_request *last = last_running(queue);
        INVARIANT(last);
        if (urgency(queue, last) <= urgency(queue, request)) return false;
        preempt(queue, last);
    }
    return true;
}

/* A request that fits may overtake one of the same priority that is waiting for pages. That cannot
 * starve the waiting one, which earns the anti-starvation boost in the meantime. */
static void admit(scheduler *queue) {
    const bough_request *passed = NULL;
    for (int i = 0; i < queue->count; i++) {
        bough_request *request = queue->requests[i];
        if (is_running(request)) continue;
        if (passed && urgency(queue, request) > urgency(queue, passed)) return;
        if (make_room_for(queue, request)) {
            sequence_start(queue->cache, &request->sequence, request->length);
            queue->running++;
        } else if (queue->running == queue->parallel) {
            return;
        } else {
            passed = request;
        }
    }
}

/* ---- The next pass ---- */

static void note_start(bough_request *request) {
    if (request->started_at == 0) request->started_at = clock_seconds();
}

/* Limits `rows` to those before the first image that is not yet encoded. */
static int rows_ready(const scheduler *queue, const bough_request *request, int rows) {
    return multimodal_rows_ready(&request->multimodal, &queue->current_image,
                                 request->sequence.computed, rows);
}

static void add_share(scheduler *queue, scheduled_batch *next, bough_request *request, int rows) {
    kv_sequence *sequence = &request->sequence;
    bool covered = sequence_cover(queue->cache, sequence, sequence->computed + rows);
    INVARIANT(covered);
    next->items[next->count].request = request;
    next->items[next->count++].rows = rows;
    if (request->usage.reply_tokens > 0) return;
    note_start(request);
    request->usage.cached_tokens = MAX(sequence->computed - request->prompt_rows, 0);
    request->prompt_rows += rows;
}

/* Lists the most urgent of the requests that can prefill now, shortest remaining prompt first, so
 * that a short chat need not wait for a long document. A request whose disk look-up is about to
 * finish keeps its place, so those behind it are left out of this pass. */
static int list_prefilling(scheduler *queue, bough_request **prefilling) {
    int count = 0, held_at = INT_MAX;
    for (int i = 0; i < queue->count; i++) {
        bough_request *request = queue->requests[i];
        if (count && urgency(queue, request) > urgency(queue, prefilling[0])) break;
        if (!is_running(request) || is_decoding(request)) continue;
        sequence_readiness state =
            sequence_ready(queue->cache, &request->sequence, request->length);
        /* A preempted request may have found its whole path in the cache, and so be decoding
         * again. */
        if (state == SEQUENCE_WAITING || is_decoding(request)) continue;
        if (state == SEQUENCE_READY && !rows_ready(queue, request, 1)) {
            note_start(request);
            continue;
        }
        int at = count++;
        for (; at > 0 && uncomputed(prefilling[at - 1]) > uncomputed(request); at--)
            prefilling[at] = prefilling[at - 1];
        prefilling[at] = request;
        if (state == SEQUENCE_ALMOST_READY)
            held_at = MIN(held_at, at);
        else if (held_at != INT_MAX && at <= held_at)
            held_at++;
    }
    return MIN(count, held_at);
}

/* Whether a request already in the batch is prefilling the same next tokens. This one will then
 * find them in the prefix cache. */
static bool repeats_work(const scheduled_batch *next, const bough_request *request) {
    int wanted = request->sequence.computed + SAME_WORK_TOKENS;
    if (request->options.no_cache || wanted >= request->length) return false;
    for (int i = next->decoding; i < next->count; i++) {
        const bough_request *other = next->items[i].request;
        if (!other->options.no_cache && other->length >= wanted &&
            memcmp(other->marks, request->marks, (size_t)wanted * sizeof *other->marks) == 0)
            return true;
    }
    return false;
}

/* Fills the prefill chunk. Further requests join the first only if their whole remaining prompt
 * fits, since otherwise they would just delay it. */
static void share_prompts(scheduler *queue, scheduled_batch *next, bough_request **prefilling,
                          int count) {
    next->chunk.position = prefilling[0]->sequence.computed;
    next->chunk.yielding =
        next->decoding && urgency(queue, next->items[0].request) < urgency(queue, prefilling[0]);
    int budget = prefill_chunk_rows(&queue->timing, next->chunk);
    for (int i = 0; i < count && budget; i++) {
        bough_request *request = prefilling[i];
        /* The memory plan has room for only this many rows of logits. */
        if (request->options.prompt_logprobs) budget = MIN(budget, MAX_DRAFT_NODES);
        if (i && (uncomputed(request) > budget || repeats_work(next, request))) continue;
        int rows = MIN(budget, sequence_rows_allowed(&request->sequence, request->length));
        rows = rows_ready(queue, request, rows);
        add_share(queue, next, request, rows);
        budget -= rows;
    }
}

static bool owes_a_pass(const bough_request *request) {
    return constraint_work(&request->constraint) - request->work_paid >= GRAMMAR_STEPS_A_PASS;
}

static void share_replies(scheduler *queue, scheduled_batch *next, bool others_run) {
    for (int i = 0; i < queue->count; i++)
        others_run |= is_decoding(queue->requests[i]) && !owes_a_pass(queue->requests[i]);
    for (int i = 0; i < queue->count; i++) {
        bough_request *request = queue->requests[i];
        if (!is_decoding(request)) continue;
        if (others_run && owes_a_pass(request)) {
            request->work_paid += GRAMMAR_STEPS_A_PASS;
        } else {
            request->work_paid = constraint_work(&request->constraint);
            add_share(queue, next, request, 1);
        }
    }
}

bool scheduler_plan(scheduler *queue, scheduled_batch *next) {
    sort(queue);
    collect_from_disk(queue);
    keep_promises(queue);
    admit(queue);
    bough_request *prefilling[MAX_PARALLEL];
    int prefilling_count = list_prefilling(queue, prefilling);
    next->count = 0;
    next->current_image = queue->current_image;
    share_replies(queue, next, prefilling_count > 0);
    next->decoding = next->count;
    next->chunk = (prefill_chunk_case){next->decoding};
    if (prefilling_count) share_prompts(queue, next, prefilling, prefilling_count);
    return next->count > 0;
}

/* ---- After a pass ---- */

static bool was_in(const scheduled_batch *done, const bough_request *request) {
    for (int i = 0; i < done->count; i++)
        if (done->items[i].request == request) return true;
    return false;
}

static bough_request *oldest_overtaken(const scheduler *queue, const scheduled_batch *done) {
    uint64_t newest = 0;
    for (int i = 0; i < done->count; i++) newest = MAX(newest, done->items[i].request->arrival);
    bough_request *oldest = NULL;
    for (int i = 0; i < queue->count; i++) {
        bough_request *request = queue->requests[i];
        if (request->arrival < (oldest ? oldest->arrival : newest) && !was_in(done, request) &&
            !is_decoding(request))
            oldest = request;
    }
    return oldest;
}

/* Charge the anti-starvation boost only for new tokens, not for recomputing after preemption. */
static void account_turns(scheduler *queue, const scheduled_batch *done, double seconds) {
    bough_request *turn = queue->turn;
    if (turn) {
        if (turn->sequence.computed > turn->furthest) queue->turn_seconds -= seconds;
        if (queue->turn_seconds <= 0) queue->turn = NULL;
        return;
    }
    bough_request *overtaken = oldest_overtaken(queue, done);
    if (!overtaken) return;
    overtaken->overtaken_seconds += seconds;
    if (overtaken->overtaken_seconds < PATIENCE_SECONDS) return;
    queue->turn = overtaken;
    queue->turn_seconds = TURN_SECONDS;
    overtaken->overtaken_seconds = 0;
}

void scheduler_account(scheduler *queue, const scheduled_batch *done, double seconds) {
    account_turns(queue, done, seconds);
    int prompt_rows = 0;
    /* Go in reverse, so that each decoding request gets the same spare page for its next draft. */
    for (int i = done->count - 1; i >= 0; i--) {
        bough_request *request = done->items[i].request;
        request->furthest = MAX(request->furthest, request->sequence.computed);
        if (i >= done->decoding) prompt_rows += done->items[i].rows;
        if (request->error.status == BOUGH_OK) sequence_advance(queue->cache, &request->sequence);
    }
    prefill_chunk_learn(&queue->timing, done->chunk, prompt_rows, seconds);
}

#include "engine/scheduler.h"

#include "base/clock.h"
#include "base/numbers.h"

_Static_assert(MAX_PARALLEL + SHARED_PREFILL_ROWS <= MAX_BATCH_ROWS, "a shared pass must fit");

/* The link that points at a waiting request; for NULL, the one that ends the queue. */
static bough_request **link_to(scheduler *queue, const bough_request *request) {
    bough_request **link = &queue->waiting;
    while (*link != request) {
        INVARIANT(*link);
        link = &(*link)->next;
    }
    return link;
}

static void wait_at(scheduler *queue, bough_request **link, bough_request *request) {
    request->state = REQUEST_WAITING;
    request->next = *link;
    *link = request;
    queue->waiting_count++;
}

bool scheduler_enqueue(scheduler *queue, bough_request *request, bough_error *error) {
    int unfinished = queue->running_count + queue->waiting_count;
    if (unfinished >= queue->parallel + MAX_QUEUED)
        return FAIL(error, BOUGH_BUSY, "the queue is full, with %d requests; try again later",
                    unfinished);
    wait_at(queue, link_to(queue, NULL), request);
    return true;
}

void scheduler_remove(scheduler *queue, bough_request *request) {
    if (request->state == REQUEST_WAITING) {
        *link_to(queue, request) = request->next;
        queue->waiting_count--;
        return;
    }
    int kept = 0;
    for (int i = 0; i < queue->running_count; i++)
        if (queue->running[i] != request) queue->running[kept++] = queue->running[i];
    queue->running_count = kept;
    pages_release(&queue->pool, &request->kv);
    request->computed = 0;
}

/* Gives each running request pages for its whole path. When they run out, the newest gives up its
 * own and waits; computing its KV again later yields the same bits. The pool holds a full context,
 * so the oldest always goes on. */
static void cover_running(scheduler *queue) {
    for (int i = 0; i < queue->running_count;) {
        bough_request *request = queue->running[i];
        if (pages_cover(&queue->pool, &request->kv, request->length)) {
            i++;
            continue;
        }
        bough_request *newest = queue->running[queue->running_count - 1];
        scheduler_remove(queue, newest);
        wait_at(queue, &queue->waiting, newest);
    }
}

/* Pages to keep free for the running requests, lest a newcomer be paused as soon as it starts. */
static int headroom(const scheduler *queue) {
    int pages = 0;
    for (int i = 0; i < queue->running_count; i++)
        pages += queue->running[i]->kv.count < pages_needed(queue->running[i]->limit);
    return pages;
}

static void admit_waiting(scheduler *queue) {
    while (queue->waiting && queue->running_count < queue->parallel) {
        bough_request *request = queue->waiting;
        if (pages_needed(request->length) + headroom(queue) > queue->pool.free_count) return;
        scheduler_remove(queue, request);
        pages_cover(&queue->pool, &request->kv, request->length);
        request->state = REQUEST_RUNNING;
        queue->running[queue->running_count++] = request;
    }
}

static void add_share(pass_plan *next, bough_request *request, int rows) {
    next->items[next->count].request = request;
    next->items[next->count++].rows = rows;
    if (request->started_at == 0) request->started_at = clock_seconds();
}

static bool is_decoding(const bough_request *request) {
    return request->usage.reply_tokens > 0 && request->computed == request->length - 1;
}

bool scheduler_plan(scheduler *queue, pass_plan *next) {
    cover_running(queue);
    admit_waiting(queue);
    next->count = 0;
    for (int i = 0; i < queue->running_count; i++)
        if (is_decoding(queue->running[i])) add_share(next, queue->running[i], 1);
    next->decoding = next->count;

    int budget = next->decoding ? SHARED_PREFILL_ROWS : MAX_BATCH_ROWS;
    for (int i = 0; i < queue->running_count && budget; i++) {
        bough_request *request = queue->running[i];
        if (is_decoding(request)) continue;
        int rows = MIN(budget, request->length - request->computed);
        add_share(next, request, rows);
        budget -= rows;
    }
    return next->count > 0;
}

#include "engine/encoders/encoder_queue.h"

#include "base/clock.h"
#include "base/condition.h"

bool encoder_queue_open(encoder_queue *queue, bough_error *error) {
    *queue = (encoder_queue){.lock = PTHREAD_MUTEX_INITIALIZER};
    queue->open = condition_open(&queue->changed, error);
    return queue->open;
}

void encoder_queue_close(encoder_queue *queue) {
    if (!queue->open) return;
    INVARIANT(!queue->first);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
}

void encoder_queue_start(encoder_queue *queue, callback added) {
    pthread_mutex_lock(&queue->lock);
    queue->added = added;
    queue->stopped = false;
    pthread_mutex_unlock(&queue->lock);
}

/* Called with the lock held. */
static void fail_jobs(encoder_queue *queue) {
    for (; queue->first; queue->first = queue->first->next) {
        error_set(&queue->first->error, BOUGH_CANCELLED, "the model's engine has stopped");
        queue->first->ended = true;
    }
    pthread_cond_broadcast(&queue->changed);
}

void encoder_queue_stop(encoder_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->added = (callback){0};
    queue->stopped = true;
    fail_jobs(queue);
    pthread_mutex_unlock(&queue->lock);
}

/* Returns the link that points at the job, or the queue's last link if it is not queued. */
static encoding **link_to(encoder_queue *queue, const encoding *job) {
    encoding **link = &queue->first;
    while (*link && *link != job) link = &(*link)->next;
    return link;
}

void encoder_queue_add(encoder_queue *queue, encoding *job) {
    pthread_mutex_lock(&queue->lock);
    job->next = NULL;
    *link_to(queue, NULL) = job;
    if (queue->stopped) fail_jobs(queue);
    /* Under the lock, so that the engine cannot be freed in between. */
    if (queue->added.call) queue->added.call(queue->added.context);
    pthread_mutex_unlock(&queue->lock);
}

bool encoder_queue_await(encoder_queue *queue, const encoding *job, double seconds) {
    double deadline = clock_seconds() + seconds;
    pthread_mutex_lock(&queue->lock);
    while (!job->ended && seconds > 0 &&
           condition_wait_until(&queue->changed, &queue->lock, deadline))
        continue;
    bool ended = job->ended;
    pthread_mutex_unlock(&queue->lock);
    return ended;
}

void encoder_queue_drop(encoder_queue *queue, encoding *job) {
    pthread_mutex_lock(&queue->lock);
    encoding **link = link_to(queue, job);
    if (*link) *link = job->next;
    while (queue->running == job) pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}

/* Prefers the first job of an encoder that did not have the last turn, so that encoders
 * alternate. */
static encoding *next_job(const encoder_queue *queue) {
    for (encoding *job = queue->first; job; job = job->next)
        if (job->network != queue->last_served) return job;
    return queue->first;
}

/* Called with the lock held, which it releases while the piece runs. Returns false if the job has
 * left the queue. */
static bool run_piece(encoder_queue *queue, encoding *job, double seconds) {
    queue->running = job;
    queue->last_served = job->network;
    pthread_mutex_unlock(&queue->lock);
    bool goes_on = encoding_advance(job, seconds);
    pthread_mutex_lock(&queue->lock);
    queue->running = NULL;
    encoding **link = link_to(queue, job);
    if (*link && goes_on) return true;
    if (*link) *link = job->next;
    job->ended = !goes_on;
    return false;
}

/* Called with the lock held, and with a job in the queue. */
static void run_slice(encoder_queue *queue, double seconds) {
    double deadline = clock_seconds() + seconds, left = seconds;
    while (run_piece(queue, next_job(queue), left)) {
        left = deadline - clock_seconds();
        if (left < seconds / 2) break;
    }
    pthread_cond_broadcast(&queue->changed);
}

bool encoder_queue_run(encoder_queue *queue, double seconds) {
    pthread_mutex_lock(&queue->lock);
    bool has_work = queue->first != NULL;
    if (has_work) run_slice(queue, seconds);
    pthread_mutex_unlock(&queue->lock);
    return has_work;
}

bool encoder_queue_help(encoder_queue *queue, const encoding *job, double seconds) {
    double deadline = clock_seconds() + seconds;
    pthread_mutex_lock(&queue->lock);
    while (!job->ended && queue->running &&
           condition_wait_until(&queue->changed, &queue->lock, deadline))
        continue;
    if (!job->ended && !queue->running) run_slice(queue, seconds);
    bool ended = job->ended;
    pthread_mutex_unlock(&queue->lock);
    return ended;
}

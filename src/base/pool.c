#include "base/pool.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

enum {
    CACHE_LINE = 128,
    /* A worker claims one in this many of a range's remaining tasks, so a core that is up to this
     * many times slower delays no other. */
    CLAIM_SHARE = 6,
    PAUSES = 1000, /* spins for some tens of microseconds: the gap between two steps */
    YIELDS = 3000, /* yields for a millisecond or two: the gap between two passes */
};

/* Padded so that claiming a task disturbs no other core. */
typedef struct {
    atomic_int next;
    int end;
    pool *owner;
    pthread_t thread;
    char padding[CACHE_LINE];
} member;

struct pool {
    pool_task *task;
    void *context;
    int threads;
    member *members;
    pool_runner *runner;
    void *runner_self;
    /* Odd while a parallel loop is running. The caller waits only for workers that have joined the
     * loop, so a worker that is descheduled or asleep does not delay it. */
    atomic_uint round;
    char padding[CACHE_LINE];
    atomic_int inside, sleepers;
    atomic_bool closing;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

static void wait_a_little(int tries) {
    if (tries >= PAUSES) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* The atomic add that claims tasks stalls the core until its stores are done, so a worker claims
 * many tasks at once while many are left. */
static void run_tasks(pool *workers, int worker) {
    for (int i = 0; i < workers->threads; i++) {
        member *run = &workers->members[(worker + i) % workers->threads];
        int left;
        while ((left = run->end - atomic_load_explicit(&run->next, memory_order_relaxed)) > 0) {
            int count = DIVIDE_UP(left, CLAIM_SHARE);
            int first = atomic_fetch_add_explicit(&run->next, count, memory_order_relaxed);
            for (int index = first; index < MIN(first + count, run->end); index++)
                workers->task(workers->context, index, worker);
        }
    }
}

static unsigned await_change(pool *workers, unsigned seen) {
    for (int tries = 0; tries < PAUSES + YIELDS; tries++) {
        unsigned round = workers->round;
        if (round != seen) return round;
        wait_a_little(tries);
    }
    pthread_mutex_lock(&workers->lock);
    workers->sleepers++;
    while (workers->round == seen && !workers->closing)
        pthread_cond_wait(&workers->wake, &workers->lock);
    workers->sleepers--;
    pthread_mutex_unlock(&workers->lock);
    return workers->round;
}

static void *work(void *argument) {
    member *self = argument;
    pool *workers = self->owner;
    for (unsigned round = 0; !workers->closing;) {
        round = await_change(workers, round);
        if (round % 2 == 0) continue;
        workers->inside++;
        if (workers->round == round) run_tasks(workers, (int)(self - workers->members));
        workers->inside--;
    }
    return NULL;
}

static void wake_sleepers(pool *workers) {
    pthread_mutex_lock(&workers->lock);
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->lock);
}

void pool_divert(pool *workers, pool_runner *runner, void *self) {
    workers->runner = runner;
    workers->runner_self = self;
}

void pool_run(pool *workers, int count, pool_task *task, void *context) {
    if (workers->runner) {
        workers->runner(workers->runner_self, count, task, context);
        return;
    }
    if (count <= 1 || workers->threads == 1) {
        for (int index = 0; index < count; index++) task(context, index, 0);
        return;
    }
    workers->task = task;
    workers->context = context;
    for (int i = 0, first = 0; i < workers->threads; first = workers->members[i++].end) {
        atomic_store_explicit(&workers->members[i].next, first, memory_order_relaxed);
        workers->members[i].end = (int)((int64_t)count * (i + 1) / workers->threads);
    }
    workers->round++;
    if (workers->sleepers) wake_sleepers(workers);
    run_tasks(workers, 0);
    workers->round++;
    for (int tries = 0; workers->inside; tries += tries < PAUSES) wait_a_little(tries);
}

/* Workers block all signals, which belong to the program's own threads. */
static int start_workers(pool *workers, int threads) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (!failure && workers->threads < threads) {
        member *next = &workers->members[workers->threads];
        next->owner = workers;
        failure = pthread_create(&next->thread, NULL, work, next);
        workers->threads += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

pool *pool_open(int threads, bough_error *error) {
    pool *workers = NEW(pool, error);
    if (!workers) return NULL;
    workers->threads = 1;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->wake, NULL);
    workers->members = NEW_ARRAY(member, (size_t)threads, error);
    if (workers->members) {
        int failure = start_workers(workers, threads);
        if (!failure) return workers;
        FAIL(error, BOUGH_NO_MEMORY, "cannot start %d threads: %s", threads, strerror(failure));
    }
    pool_close(workers);
    return NULL;
}

void pool_close(pool *workers) {
    if (!workers) return;
    workers->closing = true;
    workers->round += 2;
    wake_sleepers(workers);
    for (int i = 1; i < workers->threads; i++) pthread_join(workers->members[i].thread, NULL);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->lock);
    free(workers->members);
    free(workers);
}

#include "base/pool.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/task_tree.h"
#include "base/topology.h"
#include "base/wakeup.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

enum {
    PAUSES = 1000, /* spins for some tens of microseconds: the gap between two steps */
    YIELDS = 3000, /* yields for a millisecond or two: the gap between two passes */
    WORD_BITS = 64,
};

typedef struct {
    pool *owner;
    wakeup alarm;
} member;

/* The latest task_loop, in the one cache line that idle workers watch. It is a sequence lock:
 * `number` is 0 while the other fields change. */
typedef struct {
    _Atomic uint64_t number, tasks_before;
    atomic_int count, workers;
    _Atomic(pool_task *) task;
    _Atomic(void *) context;
} notice;

struct pool {
    member *members;
    pthread_t *handles;
    task_tree *tree;
    notice *latest;           /* aligned, within `lines` */
    _Atomic uint64_t *asleep; /* a bit for each worker */
    atomic_bool closing;
    char lines[2 * CACHE_LINE];
    /* Only the caller uses the rest. */
    int threads, limit;
    uint64_t loops, tasks, wakeups;
    pool_runner *runner;
    void *runner_self;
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

static void post_notice(notice *latest, const task_loop *loop) {
    atomic_store_explicit(&latest->number, 0, memory_order_relaxed);
    atomic_store_explicit(&latest->tasks_before, loop->tasks_before, memory_order_release);
    atomic_store_explicit(&latest->count, loop->count, memory_order_release);
    atomic_store_explicit(&latest->workers, loop->workers, memory_order_release);
    atomic_store_explicit(&latest->task, loop->task, memory_order_release);
    atomic_store_explicit(&latest->context, loop->context, memory_order_release);
    latest->number = loop->number;
}

/* Replaces `loop` with a later one that needs this worker, if there is one. */
static bool read_notice(notice *latest, int worker, task_loop *loop) {
    uint64_t number = latest->number;
    if (number <= loop->number || worker >= latest->workers) return false;
    task_loop found = {.number = number,
                       .tasks_before = latest->tasks_before,
                       .count = latest->count,
                       .workers = latest->workers,
                       .task = latest->task,
                       .context = latest->context};
    if (latest->number != number) return false;
    *loop = found;
    return true;
}

/* A worker sets its bit and then looks for a loop; the caller posts a loop and then looks at the
 * bits. So one sees the other. If the caller clears the bit, it also posts the alarm. */
static void sleep_until_needed(pool *workers, int worker, task_loop last) {
    _Atomic uint64_t *word = &workers->asleep[worker / WORD_BITS];
    uint64_t bit = (uint64_t)1 << worker % WORD_BITS;
    atomic_fetch_or(word, bit);
    bool needed = workers->closing || read_notice(workers->latest, worker, &last);
    if (!needed || !(atomic_fetch_and(word, ~bit) & bit))
        wakeup_wait(&workers->members[worker].alarm);
}

static void wake_first(pool *workers, int count) {
    for (int first = 0; first < count; first += WORD_BITS) {
        _Atomic uint64_t *word = &workers->asleep[first / WORD_BITS];
        uint64_t wanted = UINT64_MAX >> MAX(first + WORD_BITS - count, 0);
        if (!(*word & wanted)) continue;
        for (uint64_t bits = atomic_fetch_and(word, ~wanted) & wanted; bits; bits &= bits - 1) {
            wakeup_post(&workers->members[first + __builtin_ctzll(bits)].alarm);
            workers->wakeups++;
        }
    }
}

static void *work(void *argument) {
    member *self = argument;
    pool *workers = self->owner;
    int worker = (int)(self - workers->members);
    task_loop loop = {0};
    for (int tries = 0; !workers->closing;) {
        if (read_notice(workers->latest, worker, &loop)) {
            task_tree_work(workers->tree, &loop, worker);
            tries = 0;
        } else if (tries < PAUSES + YIELDS) {
            wait_a_little(tries++);
        } else {
            sleep_until_needed(workers, worker, loop);
            tries = 0;
        }
    }
    return NULL;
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
    if (count <= 1 || workers->limit == 1) {
        for (int index = 0; index < count; index++) task(context, index, 0);
        return;
    }
    const task_loop loop = {.number = ++workers->loops,
                            .tasks_before = workers->tasks,
                            .count = count,
                            .workers = MIN(count, workers->limit),
                            .task = task,
                            .context = context};
    workers->tasks += (uint64_t)count;
    post_notice(workers->latest, &loop);
    wake_first(workers, loop.workers);
    task_tree_work(workers->tree, &loop, 0);
    for (int tries = 0; !task_tree_done(workers->tree, &loop); tries += tries < PAUSES)
        wait_a_little(tries);
}

void pool_limit(pool *workers, int threads) {
    workers->limit = threads < 1 ? 1 : MIN(threads, workers->threads);
}

pool_sleep pool_count_sleep(const pool *workers) {
    pool_sleep counts = {.wakeups = workers->wakeups};
    for (int first = 0; first < workers->threads; first += WORD_BITS)
        counts.asleep += __builtin_popcountll(workers->asleep[first / WORD_BITS]);
    return counts;
}

/* Workers block all signals, which belong to the program's own threads. */
static bool start_workers(pool *workers, int threads, bough_error *error) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (!failure && workers->threads < threads) {
        member *next = &workers->members[workers->threads];
        next->owner = workers;
        wakeup_open(&next->alarm);
        failure = pthread_create(&workers->handles[workers->threads], NULL, work, next);
        if (failure) wakeup_close(&next->alarm);
        workers->threads += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !failure ||
           FAIL(error, BOUGH_NO_MEMORY, "cannot start %d threads: %s", threads, strerror(failure));
}

pool *pool_open(int threads, bough_error *error) {
    pool *workers = NEW(pool, error);
    if (!workers) return NULL;
    workers->threads = 1;
    workers->limit = threads;
    workers->latest = (notice *)(workers->lines + -(uintptr_t)workers->lines % CACHE_LINE);
    workers->members = NEW_ARRAY(member, (size_t)threads, error);
    workers->handles = NEW_ARRAY(pthread_t, (size_t)threads, error);
    workers->asleep = NEW_ARRAY(_Atomic uint64_t, (size_t)DIVIDE_UP(threads, WORD_BITS), error);
    workers->tree = task_tree_open(threads, error);
    if (workers->members && workers->handles && workers->asleep && workers->tree &&
        start_workers(workers, threads, error)) {
        topology_bind_workers(workers->handles, threads);
        return workers;
    }
    pool_close(workers);
    return NULL;
}

void pool_close(pool *workers) {
    if (!workers) return;
    workers->closing = true;
    if (workers->threads > 1) wake_first(workers, workers->threads);
    for (int i = 1; i < workers->threads; i++) {
        pthread_join(workers->handles[i], NULL);
        wakeup_close(&workers->members[i].alarm);
    }
    free(workers->tree);
    free((void *)workers->asleep);
    free(workers->handles);
    free(workers->members);
    free(workers);
}

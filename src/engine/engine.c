#include "engine/engine.h"

#include "base/clock.h"
#include "base/condition.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/pass.h"

enum { DEFAULT_PARALLEL = 4 };

struct bough_engine {
    bough_model *model;
    pthread_t thread;

    pthread_mutex_t lock; /* never held during a pass */
    pthread_cond_t wake;
    bool stopping;
    int open_requests;
    scheduler queue;
    draft_shape shape;
    bool forgetting;
    uint64_t passes;

    /* The engine's thread alone. */
    pass current;
    planner drafting;
};

/* ---- The engine's thread ---- */

static void apply_draft_settings(bough_engine *engine) {
    engine->current.guessing = engine->current.drafting && engine->shape != DRAFT_NONE;
    engine->drafting.chains_only = engine->shape == DRAFT_CHAIN;
    if (engine->forgetting) suffixes_clear(&engine->drafting.replies.index);
    engine->forgetting = false;
}

/* Shows readers what the pass made, and retires the requests that are over or closed. */
static void publish(scheduler *queue) {
    for (int i = queue->running_count - 1; i >= 0; i--) {
        bough_request *request = queue->running[i];
        if (request->over || request->published < request->length)
            pthread_cond_signal(&request->changed);
        request->published = request->length;
        request->published_usage = request->usage;
        request->progress = (prefill_progress){
            request->usage.cached_tokens, MIN(request->computed, request->usage.prompt_tokens)};
        if (!request->over && !request->closed) continue;
        scheduler_remove(queue, request);
        request->state = REQUEST_ENDED;
        if (request->closed) request_free(request);
    }
}

static void *serve(void *argument) {
    bough_engine *engine = argument;
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        if (!scheduler_plan(&engine->queue, &engine->current.plan)) {
            pthread_cond_wait(&engine->wake, &engine->lock);
            continue;
        }
        apply_draft_settings(engine);
        pthread_mutex_unlock(&engine->lock);
        pass_run(&engine->current);
        pthread_mutex_lock(&engine->lock);
        engine->passes++;
        publish(&engine->queue);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

/* ---- Starting and stopping ---- */

static bool open_pass(bough_engine *engine, bough_error *error) {
    const bough_model *model = engine->model;
    pass *current = &engine->current;
    current->model = model;
    current->pool = &engine->queue.pool;
    if (!sampler_open(&current->picker, model->info.vocabulary, &model->unused, &model->stops,
                      error))
        return false;
    if (strcmp(model->info.draft, "off") == 0) return true;
    current->drafting = &engine->drafting;
    return planner_open(current->drafting, model->guesser, model->info.vocabulary,
                        engine->queue.parallel, current->pool->context, error);
}

static bool set_up(bough_engine *engine, const bough_engine_options *options, uint64_t free_memory,
                   bough_error *error) {
    const bough_model *model = engine->model;
    int parallel = options->parallel;
    if (!parallel)
        parallel = pages_most_sequences(model, options->context, DEFAULT_PARALLEL, free_memory);
    if (parallel < 1 || parallel > MAX_PARALLEL)
        return FAIL(error, BOUGH_INVALID, "parallel must be from 1 to %d, not %d", MAX_PARALLEL,
                    parallel);
    engine->queue.parallel = parallel;
    if (!pages_open(&engine->queue.pool, model, options->context, parallel, free_memory, error) ||
        !open_pass(engine, error))
        return false;
    int fault = pthread_create(&engine->thread, NULL, serve, engine);
    return !fault ||
           FAIL(error, BOUGH_NO_MEMORY, "cannot start the engine's thread: %s", strerror(fault));
}

static void tear_down(bough_engine *engine) {
    planner_close(&engine->drafting);
    sampler_close(&engine->current.picker);
    pages_close(&engine->queue.pool);
    pthread_cond_destroy(&engine->wake);
    pthread_mutex_destroy(&engine->lock);
    atomic_store(&engine->model->has_engine, false);
    free(engine);
}

bough_engine *engine_start_within(bough_model *model, const bough_engine_options *options,
                                  uint64_t free_memory, bough_error *error) {
    bough_engine *engine = NEW(bough_engine, error);
    if (!engine) return NULL;
    if (atomic_exchange(&model->has_engine, true)) {
        FAIL(error, BOUGH_INVALID, "the model already serves an engine");
        free(engine);
        return NULL;
    }
    *engine =
        (bough_engine){model, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    if (set_up(engine, options, free_memory, error)) return engine;
    tear_down(engine);
    return NULL;
}

bough_engine *bough_engine_start(bough_model *model, const bough_engine_options *options,
                                 bough_error *error) {
    return engine_start_within(model, options, machine_free_memory(), error);
}

void bough_engine_stop(bough_engine *engine) {
    if (!engine) return;
    pthread_mutex_lock(&engine->lock);
    INVARIANT(engine->open_requests == 0);
    engine->stopping = true;
    pthread_cond_signal(&engine->wake);
    pthread_mutex_unlock(&engine->lock);
    pthread_join(engine->thread, NULL);
    tear_down(engine);
}

int bough_engine_context(const bough_engine *engine) { return engine->queue.pool.context; }
int engine_parallel(const bough_engine *engine) { return engine->queue.parallel; }

engine_load engine_stats(bough_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    engine_load load = {engine->queue.running_count, engine->queue.waiting_count, engine->passes};
    pthread_mutex_unlock(&engine->lock);
    return load;
}

prefill_progress request_progress(bough_request *request) {
    pthread_mutex_lock(&request->engine->lock);
    prefill_progress progress = request->progress;
    pthread_mutex_unlock(&request->engine->lock);
    return progress;
}

void engine_set_draft_shape(bough_engine *engine, draft_shape shape) {
    pthread_mutex_lock(&engine->lock);
    engine->shape = shape;
    pthread_mutex_unlock(&engine->lock);
}

void engine_forget_replies(bough_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    engine->forgetting = true;
    pthread_mutex_unlock(&engine->lock);
}

void engine_set_clock(bough_engine *engine, double (*clock)(void)) {
    engine->drafting.clock = clock;
}

/* ---- The readers' side ---- */

bough_request *bough_submit(bough_engine *engine, const bough_request_options *options,
                            bough_error *error) {
    bough_request *request =
        request_new(engine->model, bough_engine_context(engine), options, error);
    if (!request) return NULL;
    request->engine = engine;
    pthread_mutex_lock(&engine->lock);
    bool queued = scheduler_enqueue(&engine->queue, request, error);
    engine->open_requests += queued;
    pthread_cond_signal(&engine->wake);
    pthread_mutex_unlock(&engine->lock);
    if (queued) return request;
    request_free(request);
    return NULL;
}

void request_halt(bough_request *request) {
    bough_usage *usage = &request->halted_usage;
    pthread_mutex_lock(&request->engine->lock);
    *usage = request->published_usage;
    pthread_mutex_unlock(&request->engine->lock);
    /* The engine may be ahead of its reader, and the count must not depend on how far. */
    int read = request->read - usage->prompt_tokens;
    if (usage->reply_tokens > read) usage->reply_ms *= (read - 1.0) / (usage->reply_tokens - 1);
    usage->reply_tokens = read;
    usage->reply_passes = MIN(usage->reply_passes, read - 1);
    usage->accepted = MIN(usage->accepted, read - 1 - usage->reply_passes);
    request->halted = true;
}

bool bough_next(bough_request *request, int timeout_ms, bough_event *event) {
    if (request->halted) {
        *event = (bough_event){BOUGH_EVENT_DONE, "", .finish = BOUGH_FINISH_STOP,
                               .usage = request->halted_usage};
        return true;
    }
    pthread_mutex_t *lock = &request->engine->lock;
    double deadline = clock_seconds() + 1e-3 * timeout_ms;
    pthread_mutex_lock(lock);
    while (request->read == request->published && request->state != REQUEST_ENDED) {
        if (timeout_ms < 0)
            pthread_cond_wait(&request->changed, lock);
        else if (!condition_wait_until(&request->changed, lock, deadline))
            break;
    }
    bool has_token = request->read < request->published, ended = request->state == REQUEST_ENDED;
    pthread_mutex_unlock(lock);
    if (!has_token && !ended) return false;
    *event = has_token ? request_token_event(request) : request_last_event(request);
    return true;
}

void bough_request_close(bough_request *request) {
    if (!request) return;
    bough_engine *engine = request->engine;
    pthread_mutex_lock(&engine->lock);
    engine->open_requests--;
    bool running = request->state == REQUEST_RUNNING;
    request->closed = running;
    if (request->state == REQUEST_WAITING) scheduler_remove(&engine->queue, request);
    pthread_mutex_unlock(&engine->lock);
    if (!running) request_free(request);
}

#include "engine/engine.h"

#include "base/clock.h"
#include "base/condition.h"
#include "base/folder.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/units.h"
#include "engine/images/image_encoder_queue.h"
#include "engine/pass.h"
#include "engine/speculative/calibration.h"

/* How often the engine checks the system's free memory, while it prefills or is idle. */
enum { WATCH_SECONDS = 2 };
/* How often the engine polls requests that wait for the disk, because that wait has a time
 * limit. */
static const double POLL_SECONDS = 0.02;

struct bough_engine {
    bough_model *model;
    memory_plan memory;
    pthread_t thread;

    pthread_mutex_t lock; /* held only to hand things over, never for work */
    pthread_cond_t work_arrived;
    bool woken, stopping;
    bough_request *inbox; /* in order of arrival */
    int open_requests, unfinished;
    engine_load load;
    bough_error disk_trouble;
    bool disk_trouble_taken;
    draft_shape shape;
    bool forgetting;
    double (*clock)(void);
    char tuning_folder[PATH_BYTES];
    tuning_record calibration;

    /* Only the engine's thread uses these. */
    cache_store cache;
    scheduler queue;
    pass current;
    speculator drafting;
    image_encoder_queue images;
    double watched_at;
};

static void lock(bough_engine *engine) { pthread_mutex_lock(&engine->lock); }
static void unlock(bough_engine *engine) { pthread_mutex_unlock(&engine->lock); }

static void wake_engine_and_unlock(bough_engine *engine) {
    engine->woken = true;
    pthread_cond_signal(&engine->work_arrived);
    unlock(engine);
}

static void wake_engine(void *engine) {
    lock(engine);
    wake_engine_and_unlock(engine);
}

/* ---- The engine's thread ---- */

static engine_load load_now(const bough_engine *engine) {
    const cache_store *cache = &engine->cache;
    const memory_plan *memory = &engine->memory;
    uint64_t page = cache->pool.page_bytes, running = (uint64_t)engine->queue.running;
    return (engine_load){
        .running = engine->queue.running,
        .passes = engine->load.passes,
        .images_encoded = engine->images.encoded,
        .budget_bytes = memory_plan_total(memory),
        .active_bytes = (uint64_t)(memory->pages - memory->loan - cache_available(cache)) * page +
                        running * cache->pool.state_bytes,
        .cached_bytes = (uint64_t)cache->tree.idle_pages * page,
    };
}

static void end_request(bough_engine *engine, int index) {
    bough_request *request = engine->queue.requests[index];
    scheduler_remove(&engine->queue, index);
    lock(engine);
    bool closed = request->closed;
    engine->unfinished -= !closed;
    engine->load = load_now(engine);
    request->state = REQUEST_ENDED;
    pthread_cond_signal(&request->changed);
    unlock(engine);
    if (closed) request_free(request);
}

static void apply_settings(bough_engine *engine) {
    engine->current.drafts_allowed = engine->current.drafting && engine->shape != DRAFT_NONE;
    engine->drafting.chains_only = engine->shape == DRAFT_CHAIN;
    engine->drafting.forest.clock = engine->clock;
    if (engine->forgetting) speculator_forget(&engine->drafting);
    engine->forgetting = false;
}

static int first_to_end(const scheduler *queue) {
    for (int i = 0; i < queue->count; i++)
        if (queue->requests[i]->over || queue->requests[i]->closed) return i;
    return -1;
}

/* Ends the requests that are finished or closed, then queues the new ones. Returns false once the
 * engine is to stop. */
static bool collect(bough_engine *engine) {
    lock(engine);
    engine->woken = false;
    for (int index; (index = first_to_end(&engine->queue)) >= 0;) {
        unlock(engine);
        end_request(engine, index);
        lock(engine);
    }
    for (; engine->inbox; engine->inbox = engine->inbox->next) {
        engine->inbox->state = REQUEST_TAKEN;
        scheduler_add(&engine->queue, engine->inbox);
    }
    apply_settings(engine);
    bool stopping = engine->stopping;
    unlock(engine);
    return !stopping;
}

/* Publishes the progress of the scheduled batch's requests to the threads that read their
 * events. */
static void publish(bough_engine *engine, bool has_run) {
    const scheduled_batch *shares = &engine->current.plan;
    lock(engine);
    for (int i = 0; i < shares->count; i++) {
        bough_request *request = shares->items[i].request;
        if (request->published < request->length) pthread_cond_signal(&request->changed);
        request->published = request->length;
        request->published_usage = request->usage;
        request->progress = request_prefill_progress(request);
    }
    engine->load = load_now(engine);
    engine->load.passes += has_run;
    if (engine->cache.disk && engine->cache.disk->saving.trouble.status)
        engine->disk_trouble = engine->cache.disk->saving.trouble;
    unlock(engine);
}

static void watch_memory(bough_engine *engine) {
    if (!engine->memory.spare || clock_seconds() < engine->watched_at + WATCH_SECONDS) return;
    engine->watched_at = clock_seconds();
    cache_fit_system(&engine->cache, machine_free_memory(), engine->memory.spare);
}

static void wait_for_work(bough_engine *engine) {
    double deadline = clock_seconds() + (engine->queue.count ? POLL_SECONDS : WATCH_SECONDS);
    lock(engine);
    while (!engine->woken && condition_wait_until(&engine->work_arrived, &engine->lock, deadline))
        continue;
    unlock(engine);
}

/* New tokens are published first, so that clients do not wait while a snapshot is copied. Returns
 * the pass's duration in seconds. */
static double run_pass(bough_engine *engine) {
    double start = engine->drafting.forest.clock();
    pass_run(&engine->current);
    double seconds = engine->drafting.forest.clock() - start;
    publish(engine, true);
    scheduler_account(&engine->queue, &engine->current.plan, seconds);
    return seconds;
}

static void *serve(void *argument) {
    bough_engine *engine = argument;
    scheduled_batch *next = &engine->current.plan;
    while (collect(engine)) {
        bool has_work = scheduler_plan(&engine->queue, next);
        cache_poll(&engine->cache);
        publish(engine, false);
        if (!has_work || next->count > next->decoding) watch_memory(engine);
        /* Encoders get as much time as the pass took, so replies keep about half their speed. */
        double turn = has_work ? run_pass(engine) : LONE_SLICE_SECONDS;
        bool has_encoded = encoder_queue_run(&engine->model->encoders.queue, turn);
        bool image_finished = image_queue_poll(&engine->images);
        if (!has_work && !has_encoded && !image_finished) wait_for_work(engine);
    }
    return NULL;
}

/* ---- Starting and stopping ---- */

static bool open_pass(bough_engine *engine, bough_error *error) {
    const bough_model *model = engine->model;
    pass *current = &engine->current;
    current->model = model;
    current->cache = &engine->cache;
    if (!sampler_open(&current->picker, model->info.vocabulary, &model->tokens.unused,
                      &model->tokens.stops, error))
        return false;
    scores_share(&current->picker.row, model->device);
    if (strcmp(model->info.draft, "off") == 0) return true;
    current->drafting = &engine->drafting;
    return speculator_open(current->drafting, &model->steps, model->draft_model,
                           model->info.vocabulary, engine->memory.parallel, engine->memory.context,
                           error);
}

static bool set_up(bough_engine *engine, const bough_engine_options *options, bough_error *error) {
    const memory_plan *memory = &engine->memory;
    if (memory->has_vision) tower_place_on_cpu(engine->model->tower, memory->tower_on_cpu);
    engine->queue.cache = &engine->cache;
    engine->queue.parallel = memory->parallel;
    const kv_cache_config config = model_kv_cache_config(engine->model);
    if (!cache_open(&engine->cache, &config, memory->pages, memory->parallel, error) ||
        !open_pass(engine, error) ||
        (memory->has_vision && !image_queue_open(&engine->images, engine->model, &engine->queue,
                                                 (callback){wake_engine, engine}, error)))
        return false;
    engine->cache.loan = memory->loan;
    if (options->cache_folder)
        cache_open_disk(&engine->cache, options->cache_folder, options->cache_disk,
                        (callback){wake_engine, engine});
    /* Opening the disk cache runs a pass, and treats any failure as a reason to go without the
     * disk. So check here that the pass did not lose a device. */
    if (!model_check_devices(engine->model, error)) return false;
    engine->load = load_now(engine);
    encoder_queue_start(&engine->model->encoders.queue, (callback){wake_engine, engine});
    int fault = pthread_create(&engine->thread, NULL, serve, engine);
    return !fault ||
           FAIL(error, BOUGH_NO_MEMORY, "cannot start the engine's thread: %s", strerror(fault));
}

static void tear_down(bough_engine *engine) {
    encoder_queue_stop(&engine->model->encoders.queue);
    image_queue_close(&engine->images);
    speculator_close(&engine->drafting);
    sampler_close(&engine->current.picker);
    cache_close(&engine->cache);
    pthread_cond_destroy(&engine->work_arrived);
    pthread_mutex_destroy(&engine->lock);
    atomic_store(&engine->model->has_engine, false);
    free(engine);
}

bough_engine *engine_start_planned(bough_model *model, const bough_engine_options *options,
                                   const memory_plan *memory, bough_error *error) {
    bough_engine *engine = NEW(bough_engine, error);
    if (!engine) return NULL;
    *engine =
        (bough_engine){model, *memory, .lock = PTHREAD_MUTEX_INITIALIZER, .clock = clock_seconds};
    if (!condition_open(&engine->work_arrived, error)) {
        free(engine);
        return NULL;
    }
    if (atomic_exchange(&model->has_engine, true)) {
        FAIL(error, BOUGH_INVALID, "the model already serves an engine");
        pthread_cond_destroy(&engine->work_arrived);
        free(engine);
        return NULL;
    }
    if (set_up(engine, options, error)) return engine;
    tear_down(engine);
    return NULL;
}

bough_engine *bough_engine_start(bough_model *model, const bough_engine_options *options,
                                 bough_error *error) {
    memory_plan memory;
    if (!CHECK_OPTIONS(options, error) ||
        !memory_plan_make(&memory, model, options, machine_free_memory(), error))
        return NULL;
    return engine_start_planned(model, options, &memory, error);
}

void bough_engine_stop(bough_engine *engine) {
    if (!engine) return;
    lock(engine);
    INVARIANT(engine->open_requests == 0);
    engine->stopping = true;
    wake_engine_and_unlock(engine);
    pthread_join(engine->thread, NULL);
    if (engine->calibration.folder) calibration_save(&engine->drafting, &engine->calibration);
    tear_down(engine);
}

/* ---- Questions and settings ---- */

int bough_engine_context(const bough_engine *engine) { return engine->memory.context; }
const memory_plan *engine_memory(const bough_engine *engine) { return &engine->memory; }

uint64_t engine_disk_bound(const bough_engine *engine, bough_error *why_none) {
    *why_none = engine->cache.why_no_disk;
    return engine->cache.disk ? engine->cache.disk->bound : 0;
}

bool engine_take_disk_trouble(bough_engine *engine, bough_error *out) {
    lock(engine);
    bool is_new = engine->disk_trouble.status && !engine->disk_trouble_taken;
    if (is_new) *out = engine->disk_trouble;
    engine->disk_trouble_taken |= is_new;
    unlock(engine);
    return is_new;
}

bool engine_check_vision(const bough_engine *engine, bough_error *error) {
    return model_check_vision(engine->model, error) &&
           (engine->memory.has_vision ||
            FAIL(error, BOUGH_UNSUPPORTED,
                 "this model takes no images as it was started: its vision tower needs %s of "
                 "memory, which is not there beside a context of %d tokens. Use a smaller context, "
                 "model or quantisation, or allow more memory",
                 size_in_words(engine->model->tower->bytes).text, engine->memory.context));
}

bool engine_count_prompt(const bough_engine *engine, const bough_request_options *options,
                         size_t *count, bough_error *error) {
    *count = options->prompt_count;
    if (!options->image_count) return true;
    multimodal_prompt prompt = {0};
    bool ok = engine_check_vision(engine, error) &&
              multimodal_open(&prompt, engine->model->tower, options, error);
    *count = prompt.layout.count;
    multimodal_close(&prompt);
    return ok;
}

engine_load engine_stats(bough_engine *engine) {
    lock(engine);
    engine_load load = engine->load;
    load.waiting = MAX(engine->unfinished - load.running, 0);
    unlock(engine);
    if (engine->cache.disk) load.disk_bytes = engine->cache.disk->saving.quota.used;
    return load;
}

prefill_progress request_progress(bough_request *request) {
    lock(request->engine);
    prefill_progress progress = request->progress;
    unlock(request->engine);
    return progress;
}

void engine_keep_calibration(bough_engine *engine, const char *folder) {
    bough_error ignored;
    if (!engine->current.drafting || !path_format(engine->tuning_folder, &ignored, "%s", folder))
        return;
    lock(engine);
    engine->calibration = calibration_record(engine->model, engine->tuning_folder);
    calibration_load(&engine->drafting, &engine->calibration);
    unlock(engine);
}

void engine_set_draft_shape(bough_engine *engine, draft_shape shape) {
    lock(engine);
    engine->shape = shape;
    unlock(engine);
}

void engine_forget_replies(bough_engine *engine) {
    lock(engine);
    engine->forgetting = true;
    unlock(engine);
}

void engine_set_clock(bough_engine *engine, double (*clock)(void)) {
    lock(engine);
    engine->clock = clock;
    unlock(engine);
}

/* ---- Calls from the clients' threads ---- */

/* Returns the link that points at a request in the inbox. For NULL, returns the last link. */
static bough_request **link_to(bough_engine *engine, const bough_request *request) {
    bough_request **link = &engine->inbox;
    while (*link != request) {
        INVARIANT(*link);
        link = &(*link)->next;
    }
    return link;
}

bough_request *bough_submit(bough_engine *engine, const bough_request_options *options,
                            bough_error *error) {
    if (!CHECK_OPTIONS(options, error) || !model_check_devices(engine->model, error)) return NULL;
    if (options->image_count && !engine_check_vision(engine, error)) return NULL;
    bough_request *request =
        request_new(engine->model, bough_engine_context(engine), options, error);
    if (!request) return NULL;
    request->engine = engine;
    int most = engine->memory.parallel + MAX_QUEUED;
    lock(engine);
    bool has_room = engine->unfinished < most;
    if (has_room) *link_to(engine, NULL) = request;
    engine->unfinished += has_room;
    engine->open_requests += has_room;
    wake_engine_and_unlock(engine);
    if (has_room) return request;
    request_free(request);
    FAIL(error, BOUGH_BUSY, "the queue is full, with %d requests; try again later", most);
    return NULL;
}

bough_usage request_usage(bough_request *request) {
    lock(request->engine);
    bough_usage usage = request->published_usage;
    unlock(request->engine);
    /* The engine may be ahead of the client. Count only the tokens that the client has read, so
     * that the result does not depend on timing. */
    int read = request->read - usage.prompt_tokens;
    if (usage.reply_tokens > read) usage.reply_ms *= (read - 1.0) / (usage.reply_tokens - 1);
    usage.reply_tokens = read;
    usage.reply_passes = MIN(usage.reply_passes, read - 1);
    usage.accepted = MIN(usage.accepted, read - 1 - usage.reply_passes);
    return usage;
}

void request_halt(bough_request *request) {
    request->halted_usage = request_usage(request);
    request->halted = true;
}

bool bough_next(bough_request *request, int timeout_ms, bough_event *event) {
    if (request->halted) {
        *event = (bough_event){BOUGH_EVENT_DONE, "", .finish = BOUGH_FINISH_STOP,
                               .usage = request->halted_usage};
        return true;
    }
    bough_engine *engine = request->engine;
    double deadline = clock_seconds() + 1e-3 * timeout_ms;
    lock(engine);
    while (request->read == request->published && request->state != REQUEST_ENDED) {
        if (timeout_ms < 0)
            pthread_cond_wait(&request->changed, &engine->lock);
        else if (!condition_wait_until(&request->changed, &engine->lock, deadline))
            break;
    }
    bool has_token = request->read < request->published, ended = request->state == REQUEST_ENDED;
    unlock(engine);
    if (!has_token && !ended) return false;
    *event = has_token ? request_token_event(request) : request_last_event(request);
    return true;
}

void bough_request_close(bough_request *request) {
    if (!request) return;
    bough_engine *engine = request->engine;
    lock(engine);
    request_state state = request->state;
    engine->open_requests--;
    engine->unfinished -= state != REQUEST_ENDED;
    request->closed = true;
    if (state == REQUEST_SUBMITTED) *link_to(engine, request) = request->next;
    wake_engine_and_unlock(engine);
    if (state != REQUEST_TAKEN) request_free(request);
}

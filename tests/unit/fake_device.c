#include "fake_device.h"

#include "check.h"
#include "replies.h"

#include "base/clock.h"
#include "base/condition.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/engine.h"
#include "engine/load/model.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { LONGEST_PATH = 1 << 17, PATIENCE_SECONDS = 120 };

typedef struct fake_state {
    uint32_t hash, padding[(FAKE_STATE_PAGES - 1) * PAGE_TOKENS];
    int length;
} fake_state;

static uint32_t hash_after(uint32_t hash, bough_token token) {
    return hash * 16777619 + (uint32_t)token + 1;
}

static bough_token token_of(uint32_t hash) { return 10 + (bough_token)(hash % 379); }

bough_token fake_next(const bough_token *path, int length) {
    uint32_t hash = 0;
    for (int i = 0; i < length; i++) hash = hash_after(hash, path[i]);
    return token_of(hash);
}

static bool reserve(backend *self, int count, int states, bough_error *error) {
    fake_device *device = (fake_device *)self;
    free(device->slots);
    free(device->states);
    device->page_count = count;
    device->slots = NEW_ARRAY(bough_token, (size_t)count * PAGE_TOKENS, error);
    device->states = NEW_ARRAY(fake_state, (size_t)states, error);
    return device->slots && device->states;
}

static void transfer_page(backend *self, int page, transfer *move) {
    transfer_part(move, (uint8_t *)&((fake_device *)self)->slots[page * PAGE_TOKENS],
                  self->page_bytes);
}

static void transfer_state(backend *self, int state, transfer *move) {
    transfer_part(move, (uint8_t *)&((fake_device *)self)->states[state], self->state_bytes);
}

static void discard_page(backend *self, int page) {
    fake_device *device = (fake_device *)self;
    device->discarded++;
    memset(&device->slots[page * PAGE_TOKENS], 0xFF, self->page_bytes);
}

static bough_token *slot(const fake_device *device, const batch_sequence *sequence, int position) {
    int32_t page = sequence->pages[position / PAGE_TOKENS];
    INVARIANT(page >= 0 && page < device->page_count);
    return &device->slots[page * PAGE_TOKENS + position % PAGE_TOKENS];
}

static void check_state(const fake_device *device, const batch_sequence *sequence) {
    fake_state *state = &device->states[sequence->state];
    /* Like a window's masked slots, the padding is read even by a sequence that starts afresh. */
    for (size_t i = 0; i < COUNT_OF(state->padding); i++) INVARIANT(!state->padding[i]);
    if (!sequence->length) *state = (fake_state){0};
    uint32_t hash = 0;
    for (int i = 0; i < sequence->length; i++) hash = hash_after(hash, *slot(device, sequence, i));
    INVARIANT(state->length == sequence->length && state->hash == hash);
}

/* Logs the pass and waits for leave to go on. Returns its number. */
static int enter(fake_device *device, const batch *work) {
    pthread_mutex_lock(&device->lock);
    int number = ++device->passes;
    if (number < FAKE_LOG) device->log[number] = (fake_pass){work->row_count, work->sequence_count};
    device->total_rows += work->row_count;
    device->max_sequences = MAX(device->max_sequences, work->sequence_count);
    pthread_cond_broadcast(&device->changed);
    while (number > device->allowed) pthread_cond_wait(&device->changed, &device->lock);
    pthread_mutex_unlock(&device->lock);
    return number;
}

/* Lists the slots of the rows from a root down to `row`, and returns their count. */
static int slots_to(const batch *work, int row, int *slots) {
    int first = row, count = 0;
    while (first && work->rows[first - 1].sequence == work->rows[row].sequence) first--;
    for (int at = row; at >= 0; at = work->rows[at].parent) count++;
    int length = work->sequences[work->rows[row].sequence].length;
    for (int at = row, i = count; at >= 0; at = work->rows[at].parent)
        slots[--i] = length + at - first;
    return count;
}

static void write_logits(fake_device *device, const batch *work, int row, float *logits) {
    const batch_sequence *sequence = &work->sequences[work->rows[row].sequence];
    int slots[MAX_BATCH_ROWS], count = slots_to(work, row, slots);
    int length = sequence->length + count;
    for (int i = 0; i < length; i++)
        device->path[i] =
            *slot(device, sequence, i < sequence->length ? i : slots[i - sequence->length]);
    memset(logits, 0, (size_t)device->vocabulary * sizeof *logits);
    if (device->speak)
        device->speak(device->path, length, logits);
    else
        logits[device->script ? device->script[length] : fake_next(device->path, length)] = 30;
    if (device->path[0] == FAKE_NAN_TOKEN) logits[7] = NAN;
}

static float *run(backend *self, const batch *work, bough_error *error) {
    fake_device *device = (fake_device *)self;
    INVARIANT(work->row_count > 0 && work->row_count <= MAX_BATCH_ROWS);
    if (enter(device, work) == device->failing_pass) {
        FAIL(error, BOUGH_IO, "the device is lost");
        return NULL;
    }
    if (device->cost) device->seconds += device->cost(work->row_count);
    float *logits = device->logits;
    for (int i = 0, position = 0; i < work->row_count; i++) {
        batch_row row = work->rows[i];
        const batch_sequence *sequence = &work->sequences[row.sequence];
        bool first = i == 0 || work->rows[i - 1].sequence != row.sequence;
        INVARIANT(!sequence->settled || row.parent == (first ? -1 : i - 1));
        if (first && self->state_bytes) check_state(device, sequence);
        position = first ? sequence->length : position + 1;
        *slot(device, sequence, position) = row.token;
        if (!row.wants_logits) continue;
        write_logits(device, work, i, logits);
        logits += device->vocabulary;
    }
    return device->logits;
}

static void commit(backend *self, const batch *work, int row) {
    const fake_device *device = (fake_device *)self;
    const batch_sequence *sequence = &work->sequences[work->rows[row].sequence];
    INVARIANT(!sequence->settled || row == work->row_count - 1 || work->rows[row + 1].parent == -1);
    int slots[MAX_BATCH_ROWS], count = slots_to(work, row, slots);
    fake_state *state = &device->states[sequence->state];
    for (int i = 0; i < count; i++, state->length++) {
        bough_token token = *slot(device, sequence, slots[i]);
        *slot(device, sequence, sequence->length + i) = token;
        state->hash = hash_after(state->hash, token);
    }
}

static void close_device(backend *self) {
    fake_device *device = (fake_device *)self;
    pthread_cond_destroy(&device->changed);
    free(device->slots);
    free(device->states);
    free(device->path);
    free(device->logits);
    free(device);
}

fake_device *fake_open(int vocabulary, bool stateful) {
    size_t state_bytes = stateful ? sizeof(fake_state) : 0;
    bough_error error;
    fake_device *device = NEW(fake_device, &error);
    REQUIRE(device);
    *device = (fake_device){
        {"fake", 1, .page_bytes = PAGE_TOKENS * sizeof(bough_token), state_bytes,
         .reserve = reserve, run, commit, .transfer_page = transfer_page, transfer_state,
         discard_page, .close = close_device},
        vocabulary,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .allowed = INT_MAX,
        .path = NEW_ARRAY(bough_token, LONGEST_PATH, &error),
        .logits = NEW_ARRAY(float, (size_t)vocabulary *MAX_BATCH_ROWS, &error),
    };
    REQUIRE(device->path && device->logits && condition_open(&device->changed, &error));
    return device;
}

static bough_engine *start_on(bough_model *model, bough_engine_options options, int pages,
                              fake_device *device) {
    model->device->close(model->device);
    model->device = &device->base;
    const memory_plan memory = {options.context, options.parallel ? options.parallel : 4, pages};
    bough_error error;
    bough_engine *engine = engine_start_planned(model, &options, &memory, &error);
    REQUIRE_OK(engine, error);
    return engine;
}

bough_engine *fake_start(bough_model *model, bough_engine_options options, int pages,
                         fake_device **device) {
    *device = fake_open(model->info.vocabulary, false);
    return start_on(model, options, pages, *device);
}

bough_engine *fake_start_stateful(bough_model *model, bough_engine_options options, int pages,
                                  fake_device **device) {
    *device = fake_open(model->info.vocabulary, true);
    return start_on(model, options, pages, *device);
}

void fake_allow(fake_device *device, int passes) {
    pthread_mutex_lock(&device->lock);
    device->allowed = passes;
    pthread_cond_broadcast(&device->changed);
    pthread_mutex_unlock(&device->lock);
}

void fake_reach(fake_device *device, int pass) {
    fake_allow(device, pass - 1);
    double deadline = clock_seconds() + PATIENCE_SECONDS;
    pthread_mutex_lock(&device->lock);
    while (device->passes < pass)
        REQUIRE(condition_wait_until(&device->changed, &device->lock, deadline));
    pthread_mutex_unlock(&device->lock);
}

bough_usage fake_check_reply(bough_request *request, const bough_request_options *options) {
    whole_reply reply = replies_read(request);
    REQUIRE_OK(reply.error.status == BOUGH_OK, reply.error);
    assert_int_equal(reply.count, options->max_tokens);
    assert_int_equal(reply.finish, BOUGH_FINISH_LENGTH);
    assert_int_equal(reply.usage.prompt_tokens, options->prompt_count);
    assert_int_equal(reply.usage.reply_tokens, options->max_tokens);
    uint32_t hash = 0;
    for (size_t i = 0; i < options->prompt_count; i++) hash = hash_after(hash, options->prompt[i]);
    for (int i = 0; i < reply.count; i++) {
        assert_int_equal(reply.tokens[i].token, token_of(hash));
        hash = hash_after(hash, token_of(hash));
    }
    return reply.usage;
}

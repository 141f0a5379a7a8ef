#include "fake_device.h"

#include "check.h"

#include "base/clock.h"
#include "base/condition.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/engine.h"
#include "engine/loaded.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { LONGEST_PATH = 4096, PATIENCE_SECONDS = 120 };

bough_token fake_next(const bough_token *path, int length) {
    uint32_t hash = 0;
    for (int i = 0; i < length; i++) hash = hash * 16777619 + (uint32_t)path[i] + 1;
    return 10 + (bough_token)(hash % 379);
}

static bool reserve(backend *self, int count, int states, bough_error *error) {
    (void)states;
    fake_device *device = (fake_device *)self;
    free(device->slots);
    device->page_count = count;
    device->slots = NEW_ARRAY(bough_token, (size_t)count * PAGE_TOKENS, error);
    return device->slots != NULL;
}

static bough_token *slot(const fake_device *device, const batch_sequence *sequence, int position) {
    int32_t page = sequence->pages[position / PAGE_TOKENS];
    INVARIANT(page >= 0 && page < device->page_count);
    return &device->slots[page * PAGE_TOKENS + position % PAGE_TOKENS];
}

/* Logs the pass and waits for leave to go on. Returns its number. */
static int enter(fake_device *device, const batch *work) {
    pthread_mutex_lock(&device->lock);
    int number = ++device->passes;
    if (number < FAKE_LOG) device->log[number] = (fake_pass){work->row_count, work->sequence_count};
    device->total_rows += work->row_count;
    device->most_sequences = MAX(device->most_sequences, work->sequence_count);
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
    for (int i = 0; i < count; i++)
        *slot(device, sequence, sequence->length + i) = *slot(device, sequence, slots[i]);
}

static void close_device(backend *self) {
    fake_device *device = (fake_device *)self;
    pthread_cond_destroy(&device->changed);
    free(device->slots);
    free(device->path);
    free(device->logits);
    free(device);
}

static fake_device *open_device(int vocabulary) {
    bough_error error;
    fake_device *device = NEW(fake_device, &error);
    REQUIRE(device);
    *device = (fake_device){
        {"fake", 1, 0, .page_bytes = 100 << 20, .reserve = reserve, run, commit,
         .close = close_device},
        vocabulary,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .allowed = INT_MAX,
        .path = NEW_ARRAY(bough_token, LONGEST_PATH, &error),
        .logits = NEW_ARRAY(float, (size_t)vocabulary *MAX_BATCH_ROWS, &error),
    };
    REQUIRE(device->path && device->logits && condition_open(&device->changed, &error));
    return device;
}

bough_engine *fake_start(bough_model *model, bough_engine_options options, int pages,
                         fake_device **device) {
    *device = open_device(model->info.vocabulary);
    model->device->close(model->device);
    model->device = &(*device)->base;
    uint64_t memory = ((uint64_t)pages * model->device->page_bytes + (100 << 20)) / 9 * 10;
    bough_error error;
    bough_engine *engine = engine_start_within(model, &options, memory, &error);
    REQUIRE_OK(engine, error);
    assert_int_equal((*device)->page_count, pages);
    return engine;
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

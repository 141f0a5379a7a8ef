#include "fake_device.h"

#include "check.h"

#include "base/clock.h"
#include "base/condition.h"
#include "base/memory.h"
#include "base/numbers.h"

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

static void write_logits(fake_device *device, const batch_sequence *sequence, int length,
                         float *logits) {
    for (int i = 0; i < length; i++) device->path[i] = *slot(device, sequence, i);
    memset(logits, 0, (size_t)device->vocabulary * sizeof *logits);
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
    float *logits = device->logits;
    for (int i = 0, position = 0; i < work->row_count; i++) {
        batch_row row = work->rows[i];
        const batch_sequence *sequence = &work->sequences[row.sequence];
        bool first = i == 0 || work->rows[i - 1].sequence != row.sequence;
        INVARIANT(row.parent == (first ? -1 : i - 1));
        position = first ? sequence->length : position + 1;
        *slot(device, sequence, position) = row.token;
        if (!row.wants_logits) continue;
        write_logits(device, sequence, position + 1, logits);
        logits += device->vocabulary;
    }
    return device->logits;
}

static void commit(backend *self, const batch *work, int row) {
    (void)self;
    INVARIANT(row == work->row_count - 1 || work->rows[row + 1].parent == -1);
}

static void close_device(backend *self) {
    fake_device *device = (fake_device *)self;
    pthread_cond_destroy(&device->changed);
    free(device->slots);
    free(device->path);
    free(device->logits);
    free(device);
}

fake_device *fake_open(int vocabulary) {
    bough_error error;
    fake_device *device = NEW(fake_device, &error);
    REQUIRE(device);
    *device = (fake_device){
        {"fake", 1, 0, .page_bytes = 100 << 20, .reserve = reserve, run, commit, close_device},
        vocabulary,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .allowed = INT_MAX,
        .path = NEW_ARRAY(bough_token, LONGEST_PATH, &error),
        .logits = NEW_ARRAY(float, (size_t)vocabulary *MAX_BATCH_ROWS, &error),
    };
    REQUIRE(device->path && device->logits && condition_open(&device->changed, &error));
    return device;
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

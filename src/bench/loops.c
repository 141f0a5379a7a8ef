#include "bench/loops.h"

#include "backends/cpu/cpu.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "bench/samples.h"
#include "bench/speed.h"
#include "engine/load/model.h"
#include "engine/sampling/scores.h"

#include <math.h>

enum { DRAFT_ROWS = 8, DRAFT_PASS = 1 };

static const char *const STEP_NAMES[] = {
    [STEP_EMBED] = "embed",           [STEP_PROJECT] = "project",   [STEP_GATED] = "gated",
    [STEP_ATTEND] = "attend",         [STEP_DELTANET] = "deltanet", [STEP_MOE] = "moe",
    [STEP_ADD_NORMED] = "add_normed", [STEP_SELECT] = "select",     [STEP_COPY] = "copy",
    [STEP_STORE] = "store",           [STEP_CONVOLVE] = "convolve"};

/* The least times that a loop's runs have given. An interrupt lengthens a task, which would
 * otherwise lengthen its whole loop, and the first run also has page faults. */
typedef struct {
    const char *step;
    int layer;
    int tasks;    /* in the latest run; the experts that rows choose may differ between runs */
    double *best; /* for the serial work before the loop, and then for each task */
    size_t timed, capacity;
} loop_times;

typedef struct {
    bough_model *model;
    scores row;
    const char *stage; /* names the work that belongs to no step */
    double mark, clock_cost;
    loop_times *loops;
    size_t next, count, capacity;
    bool failed;
    bough_error *error;
} recorder;

static int range_start(int tasks, int threads, int thread) {
    return (int)((int64_t)tasks * thread / threads);
}

double loops_makespan(const double *task_seconds, int tasks, int threads) {
    double busy[MAX_THREADS] = {0}, last = 0;
    int next[MAX_THREADS] = {0}, left[MAX_THREADS] = {0};
    for (int i = 0; i < threads; i++) {
        next[i] = range_start(tasks, threads, i);
        left[i] = range_start(tasks, threads, i + 1) - next[i];
    }
    for (int done = 0; done < tasks; done++) {
        int idle = 0, fullest = 0;
        for (int i = 1; i < threads; i++) {
            if (busy[i] < busy[idle]) idle = i;
            if (left[i] > left[fullest]) fullest = i;
        }
        int range = left[idle] ? idle : fullest;
        left[range]--;
        busy[idle] += task_seconds[next[range]++];
        last = MAX(last, busy[idle]);
    }
    return last;
}

/* This thread's processor time since the last lap, which other programs disturb less than they do
 * the wall clock. */
static double lap(recorder *self) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    double before = self->mark;
    self->mark = timespec_seconds(now);
    return MAX(self->mark - before - self->clock_cost, 0);
}

static double measure_clock_cost(recorder *self) {
    double costs[MAX_REPEATS];
    for (size_t i = 0; i < COUNT_OF(costs); i++) costs[i] = lap(self);
    return summarise(costs, COUNT_OF(costs)).median;
}

/* Returns NULL if memory has run out. */
static loop_times *next_loop(recorder *self, int tasks) {
    self->failed = self->failed || !GROW(self->loops, self->capacity, self->next + 1, self->error);
    if (self->failed) return NULL;
    if (self->next == self->count) self->loops[self->count++] = (loop_times){0};
    loop_times *loop = &self->loops[self->next++];
    self->failed = !GROW(loop->best, loop->capacity, 1 + (size_t)tasks, self->error);
    if (self->failed) return NULL;
    while (loop->timed < 1 + (size_t)tasks) loop->best[loop->timed++] = INFINITY;
    const step *current = cpu_current_step(self->model->device);
    loop->step = current ? STEP_NAMES[current->kind] : self->stage;
    loop->layer = current ? current->layer : -1;
    loop->tasks = tasks;
    return loop;
}

static void record_loop(void *observer, int count, pool_task *task, void *context) {
    recorder *self = observer;
    double serial = lap(self);
    loop_times *loop = next_loop(self, count);
    if (loop) loop->best[0] = fmin(loop->best[0], serial);
    int threads = MIN(self->model->device->threads, count);
    lap(self);
    for (int index = 0, worker = 0; index < count; index++) {
        if (index == range_start(count, threads, worker + 1)) worker++;
        task(context, index, worker);
        if (loop) loop->best[1 + index] = fmin(loop->best[1 + index], lap(self));
    }
}

/* Books the serial work since the last loop to the stage that is ending. */
static void end_stage(recorder *self, const char *next) {
    record_loop(self, 0, NULL, NULL);
    self->stage = next;
}

static bool record_pass(recorder *self, batch_sequence sequence, int count, bool is_draft) {
    backend *device = self->model->device;
    batch_row rows[MAX_BATCH_ROWS];
    speed_write_chain(self->model, sequence.length, count, is_draft, rows);
    sequence.settled = !is_draft;
    const batch work = {rows, count, &sequence, 1};
    self->stage = "prepare";
    self->next = 0;
    lap(self);
    const float *logits = device->run(device, &work, self->error);
    if (!logits) return false;
    end_stage(self, "sample");
    for (int row = 0; row < (is_draft ? count : 1); row++, logits += self->row.count) {
        if (!scores_load(&self->row, logits, self->error)) return false;
        scores_best(&self->row);
    }
    end_stage(self, "commit");
    device->commit(device, &work, count - 1);
    end_stage(self, NULL);
    return !self->failed;
}

static loop_record model_loop(const loop_times *times, int threads) {
    const double *tasks = times->best + 1;
    loop_record loop = {.step = times->step,
                        .layer = times->layer,
                        .tasks = times->tasks > 1 ? times->tasks : 0,
                        .serial_seconds = times->best[0] + (times->tasks == 1 ? tasks[0] : 0)};
    for (int index = 0; index < loop.tasks; index++) {
        loop.task_seconds += tasks[index];
        loop.longest_seconds = MAX(loop.longest_seconds, tasks[index]);
    }
    loop.modelled_seconds = loop.serial_seconds + loops_makespan(tasks, loop.tasks, threads);
    if (loop.tasks && threads > 1) loop.modelled_seconds += BARRIER_SECONDS;
    return loop;
}

static bool measure_pass(recorder *self, batch_sequence sequence, bool is_draft, int repeats,
                         pass_loops *out) {
    bool ok = true;
    for (int r = 0; ok && r < repeats; r++) ok = record_pass(self, sequence, out->rows, is_draft);
    if (ok) out->loops = NEW_ARRAY(loop_record, self->count, self->error);
    for (size_t i = 0; i < self->count; i++) {
        if (out->loops)
            out->loops[out->count++] = model_loop(&self->loops[i], self->model->device->threads);
        free(self->loops[i].best);
    }
    self->count = 0;
    return out->loops != NULL;
}

bool loops_measure(bough_model *model, int depth, int prefill, int repeats,
                   pass_loops out[LOOP_PASSES], bough_error *error) {
    const int rows[LOOP_PASSES] = {1, [DRAFT_PASS] = DRAFT_ROWS, prefill};
    for (int i = 0; i < LOOP_PASSES; i++) out[i] = (pass_loops){rows[i]};
    pool *workers = model->device->workers;
    if (!workers)
        return FAIL(error, BOUGH_INVALID, "loops are reported only for the CPU, not for %s",
                    model->device->device);
    tuner_stop(model->device->tuner);
    recorder self = {.model = model, .error = error};
    self.clock_cost = measure_clock_cost(&self);
    batch_sequence sequence = {0};
    bool ok = scores_open(&self.row, model->info.vocabulary, error) &&
              speed_open_context(model, depth, MAX(prefill, DRAFT_ROWS), &sequence, error);
    scores_share(&self.row, model->device);
    pool_divert(workers, record_loop, &self);
    for (int i = 0; ok && i < LOOP_PASSES; i++)
        ok = measure_pass(&self, sequence, i == DRAFT_PASS, repeats, &out[i]);
    pool_divert(workers, NULL, NULL);
    free((void *)sequence.pages);
    free(self.loops);
    scores_close(&self.row);
    return ok;
}

#include "cpu/cpu.h"

#include "base/machine.h"
#include "base/numbers.h"
#include "cpu/attention.h"
#include "cpu/dispatch.h"
#include "cpu/project.h"
#include "cpu/rotate.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static void place_rows(executor *cpu) {
    const batch *work = cpu->work;
    INVARIANT(work->row_count > 0 && work->row_count <= MAX_BATCH_ROWS);
    for (int row = 0, first = 0; row < work->row_count; row++) {
        const batch_row *entry = &work->rows[row];
        if (entry->sequence != work->rows[first].sequence) first = row;
        INVARIANT(entry->sequence >= 0 && entry->sequence < work->sequence_count);
        INVARIANT(entry->parent == -1 || (entry->parent >= first && entry->parent < row));
        INVARIANT(entry->token >= 0 && entry->token < cpu->model->widths[BUFFER_LOGITS]);
        int length = work->sequences[entry->sequence].length;
        row_place place = {length, length + row - first, INT_MAX};
        if (entry->parent >= 0) {
            place.position = cpu->places[entry->parent].position + 1;
            place.detour = cpu->places[entry->parent].detour;
        }
        if (place.slot != place.position) place.detour = MIN(place.detour, place.position);
        cpu->places[row] = place;
    }
}

typedef struct {
    const executor *cpu;
    const cpu_weight *table;
} embed_job;

static void embed_row(void *context, int row, int worker) {
    (void)worker;
    const embed_job *job = context;
    bough_token token = job->cpu->work->rows[row].token;
    strip_decode_row(job->table->type, weight_strip(job->table, token / STRIP), job->table->columns,
                     token % STRIP, buffer_row(job->cpu, BUFFER_RESIDUAL, row));
}

static void select_rows(executor *cpu) {
    static const buffer_id kept[] = {BUFFER_RESIDUAL, BUFFER_ATTENDED};
    cpu->rows = 0;
    for (int row = 0; row < cpu->work->row_count; row++) {
        if (!cpu->work->rows[row].wants_logits) continue;
        for (size_t i = 0; i < COUNT_OF(kept) && row != cpu->rows; i++)
            memcpy(buffer_row(cpu, kept[i], cpu->rows), buffer_row(cpu, kept[i], row),
                   (size_t)cpu->model->widths[kept[i]] * sizeof(float));
        cpu->rows++;
    }
}

static void run_step(executor *cpu, const step *next) {
    switch (next->kind) {
    case STEP_EMBED:
        pool_run(cpu->workers, cpu->rows, embed_row,
                 &(embed_job){cpu, &cpu->weights.items[next->embed.table]});
        break;
    case STEP_PROJECT:
    case STEP_GATED: project_run(cpu, &next->project, next->kind == STEP_GATED); break;
    case STEP_ATTEND:
        rotate_and_store(cpu, &next->attend);
        attention_run(cpu, next->attend.kv_layer);
        break;
    case STEP_SELECT: select_rows(cpu); break;
    }
}

static float *run(backend *self, const batch *work, bough_error *error) {
    (void)error;
    executor *cpu = (executor *)self;
    cpu->work = work;
    cpu->rows = work->row_count;
    place_rows(cpu);
    rotate_prepare(cpu);
    attention_prepare(cpu);
    for (size_t i = 0; i < cpu->model->step_count && cpu->rows > 0; i++)
        run_step(cpu, &cpu->model->steps[i]);
    return cpu->buffers[BUFFER_LOGITS];
}

static void commit(backend *self, const batch *work, int row) {
    executor *cpu = (executor *)self;
    const kv_pool *kv = &cpu->kv;
    const batch_sequence *sequence = &work->sequences[work->rows[row].sequence];
    row_place moved[MAX_BATCH_ROWS];
    int count = 0;
    for (; row >= 0 && cpu->places[row].detour != INT_MAX; row = work->rows[row].parent)
        moved[count++] = cpu->places[row];
    /* Root first: a row moves down, into a slot that no later row of the path stands in. */
    while (count-- > 0) {
        int to = moved[count].position, from = moved[count].slot;
        for (int layer = 0; layer < cpu->model->kv_layers; layer++)
            for (int head = 0; head < kv->heads; head++)
                kv_copy(kv, kv_chunk(kv, sequence, to, layer, head), to,
                        kv_chunk(kv, sequence, from, layer, head), from);
    }
}

static bool reserve(backend *self, int count, bough_error *error) {
    return kv_reserve(&((executor *)self)->kv, count, error);
}

static void close_executor(backend *self) {
    executor *cpu = (executor *)self;
    pool_close(cpu->workers);
    attention_close(cpu->attention);
    weights_free(&cpu->weights);
    region_close(&cpu->kv.memory);
    region_close(&cpu->scratch);
    free(cpu);
}

/* Takes room for MAX_BATCH_ROWS rows. With a NULL base it only adds up the sizes. */
static void *carve(uint8_t *base, size_t *used, size_t row_bytes) {
    size_t at = *used;
    *used += MAX_BATCH_ROWS * row_bytes;
    return base ? base + at : NULL;
}

static size_t carve_scratch(executor *cpu, uint8_t *base) {
    const plan *model = cpu->model;
    size_t used = 0;
    int widest = 0;
    for (int id = 0; id < BUFFER_COUNT; id++) {
        cpu->buffers[id] = carve(base, &used, (size_t)model->widths[id] * sizeof(float));
        if (id != BUFFER_LOGITS) widest = MAX(widest, model->widths[id]);
    }
    cpu->rotations = carve(base, &used, (size_t)model->rope.dimensions * sizeof(float));
    cpu->float_inputs = carve(base, &used, input_stride(widest) * sizeof(float));
    for (input_kind kind = INPUT_NARROW; kind < INPUT_KINDS; kind++)
        cpu->quantised[kind] = carve(base, &used, (size_t)(widest / GROUP) * sizeof(input_group));
    return used;
}

static bool start_executor(executor *cpu, const char *kernels, bough_error *error) {
    cpu->kernels = kernels_choose(kernels, error);
    if (!cpu->kernels) return false;
    snprintf(cpu->device, sizeof cpu->device, "cpu:%s", cpu->kernels->name);
    kv_lay_out(&cpu->kv, cpu->model);
    if (!region_open(&cpu->scratch, carve_scratch(cpu, NULL), false, error)) return false;
    carve_scratch(cpu, cpu->scratch.data);
    cpu->attention = attention_open(cpu, error);
    cpu->workers = cpu->attention ? pool_open(cpu->base.threads, error) : NULL;
    return cpu->workers &&
           weights_load(&cpu->weights, cpu->model, cpu->workers, cpu->base.threads, error);
}

backend *cpu_open(const plan *model, const char *kernels, int threads, bough_error *error) {
    executor *cpu = NEW(executor, error);
    if (!cpu) return NULL;
    cpu->model = model;
    cpu->base = (backend){cpu->device,        threads > 0 ? threads : machine_cores(),
                          .reserve = reserve, .run = run,
                          .commit = commit,   .close = close_executor};
    if (!start_executor(cpu, kernels, error)) {
        close_executor(&cpu->base);
        return NULL;
    }
    cpu->base.weight_bytes = cpu->weights.bytes;
    cpu->base.page_bytes = cpu->kv.page_bytes;
    return &cpu->base;
}

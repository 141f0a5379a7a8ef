#include "backends/cpu/weights.h"

#include "base/topology.h"

#include <stdatomic.h>
#include <string.h>

enum { ALIGNMENT = 128 };

typedef struct {
    const tensor *source;
    const cpu_weight *matrix;
    uint8_t *rows; /* one strip's rows as the file has them, for each worker */
    size_t rows_bytes;
    atomic_bool failed;
    bough_error *error;
} load_job;

static size_t bytes_in_memory(const plan_weight *weight) {
    const tensor *source = weight->source;
    if (!weight->matrices)
        return ROUND_UP((size_t)(source->rows * source->columns) * sizeof(float), ALIGNMENT);
    size_t strips = DIVIDE_UP((size_t)(source->rows / weight->matrices), STRIP) * weight->matrices;
    return ROUND_UP(strips * strip_bytes(source->type, (int)source->columns), ALIGNMENT);
}

size_t weights_bytes(const plan *model) {
    size_t bytes = 0;
    for (size_t i = 0; i < model->weight_count; i++)
        if (weight_is_loaded(&model->weights[i])) bytes += bytes_in_memory(&model->weights[i]);
    return bytes;
}

static void load_strip(void *context, int index, int worker) {
    load_job *job = context;
    if (job->failed) return;
    const cpu_weight *matrix = job->matrix;
    uint8_t *rows = job->rows + (size_t)worker * job->rows_bytes;
    int first = index % weight_strips(matrix) * STRIP, count = MIN(STRIP, matrix->rows - first);
    int64_t in_tensor = (int64_t)(index / weight_strips(matrix)) * matrix->rows + first;
    if (count < STRIP) memset(rows, 0, strip_bytes(matrix->type, matrix->columns));
    bough_error error;
    if (tensor_read(job->source, in_tensor, count, rows, &error))
        strip_pack(matrix->type, rows, matrix->columns, weight_strip(matrix, index));
    else if (!atomic_exchange(&job->failed, true))
        *job->error = error;
}

static size_t rows_bytes(const plan_weight *weight) {
    return strip_bytes(weight->source->type, (int)weight->source->columns);
}

/* Reads those of the weights [first, end) that have memory in this store. */
static bool read_range(weight_store *store, const plan *model, weight_id first, weight_id end,
                       pool *workers, int threads, bough_error *error) {
    load_job job = {.error = error};
    for (weight_id id = first; id < end; id++)
        if (store->items[id].data)
            job.rows_bytes = MAX(job.rows_bytes, rows_bytes(&model->weights[id - 1]));
    region rows = {0};
    bool ok = region_open(&rows, job.rows_bytes * (size_t)threads, false, error);
    job.rows = rows.data;
    for (weight_id id = first; ok && id < end; id++) {
        cpu_weight *out = &store->items[id];
        if (!out->data) continue;
        job.source = model->weights[id - 1].source;
        job.matrix = out;
        if (out->matrices) pool_run(workers, out->matrices * weight_strips(out), load_strip, &job);
        ok = out->ready =
            out->matrices ? !job.failed : tensor_read_table(job.source, (float *)out->data, error);
    }
    region_close(&rows);
    return ok;
}

bool weights_load(weight_store *store, const plan *model, const kernel_set *kernels, pool *workers,
                  int threads, bough_error *error) {
    store->items = NEW_ARRAY(cpu_weight, model->weight_count + 1, error);
    if (!store->items || !region_open(&store->memory, weights_bytes(model), true, error))
        return false;
    topology_interleave(store->memory.data, weights_bytes(model), threads);
    uint8_t *next = store->memory.data;
    for (size_t i = 0; i < model->weight_count; i++) {
        const plan_weight *weight = &model->weights[i];
        if (!weight_is_loaded(weight)) continue;
        store->items[i + 1] = (cpu_weight){weight->type,
                                           (int)(weight->source->rows / MAX(weight->matrices, 1)),
                                           (int)weight->source->columns,
                                           weight->matrices,
                                           .kernels = kernels,
                                           .data = next};
        next += bytes_in_memory(weight);
    }
    return plan_is_encoder(model) ||
           read_range(store, model, 1, (weight_id)model->weight_count + 1, workers, threads, error);
}

bool weights_read(weight_store *store, const plan *model, weight_id id, pool *workers, int threads,
                  bough_error *error) {
    return store->items[id].ready || read_range(store, model, id, id + 1, workers, threads, error);
}

void weights_borrow(weight_store *store, const plan *model, const weight_store *lender) {
    for (size_t i = 0; i < model->weight_count; i++) {
        const plan_weight *weight = &model->weights[i];
        if (!weight->borrowed) continue;
        cpu_weight *view = &store->items[i + 1];
        *view = lender->items[weight->borrowed];
        view->rows -= weight->gap_rows;
        view->gap_start = weight->gap_start / STRIP;
        view->gap_strips = weight->gap_rows / STRIP;
    }
}

void weights_free(weight_store *store) {
    free(store->items);
    region_close(&store->memory);
}

#include "cpu/weights.h"

#include "base/numbers.h"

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
    if (!weight->is_matrix) return ROUND_UP((size_t)source->columns * sizeof(float), ALIGNMENT);
    size_t strips = DIVIDE_UP((size_t)source->rows, STRIP);
    return ROUND_UP(strips * strip_bytes(source->type, (int)source->columns), ALIGNMENT);
}

static void load_strip(void *context, int index, int worker) {
    load_job *job = context;
    if (job->failed) return;
    const cpu_weight *matrix = job->matrix;
    uint8_t *rows = job->rows + (size_t)worker * job->rows_bytes;
    int count = MIN(STRIP, matrix->rows - index * STRIP);
    if (count < STRIP) memset(rows, 0, strip_bytes(matrix->type, matrix->columns));
    bough_error error;
    if (tensor_read(job->source, (int64_t)index * STRIP, count, rows, &error))
        strip_pack(matrix->type, rows, matrix->columns, weight_strip(matrix, index));
    else if (!atomic_exchange(&job->failed, true))
        *job->error = error;
}

static bool load_weight(load_job *job, pool *workers, const plan_weight *weight, cpu_weight *out) {
    const tensor *source = weight->source;
    out->rows = (int)source->rows;
    out->columns = (int)source->columns;
    out->type = weight->type;
    if (weight->is_matrix) {
        job->source = source;
        job->matrix = out;
        pool_run(workers, DIVIDE_UP(out->rows, STRIP), load_strip, job);
        return !job->failed;
    }
    if (!tensor_read(source, 0, 1, job->rows, job->error)) return false;
    blocks_decode(source->type, job->rows, (size_t)out->columns, (float *)out->data);
    return true;
}

bool weights_load(weight_store *store, const plan *model, pool *workers, int threads,
                  bough_error *error) {
    load_job job = {.error = error};
    for (size_t i = 0; i < model->weight_count; i++) {
        const tensor *source = model->weights[i].source;
        store->bytes += bytes_in_memory(&model->weights[i]);
        job.rows_bytes = MAX(job.rows_bytes, strip_bytes(source->type, (int)source->columns));
    }
    store->items = NEW_ARRAY(cpu_weight, model->weight_count + 1, error);
    region rows = {0};
    bool ok = store->items && region_open(&store->memory, store->bytes, true, error) &&
              region_open(&rows, job.rows_bytes * (size_t)threads, false, error);
    job.rows = rows.data;
    uint8_t *next = store->memory.data;
    for (size_t i = 0; ok && i < model->weight_count; i++) {
        store->items[i + 1].data = next;
        next += bytes_in_memory(&model->weights[i]);
        ok = load_weight(&job, workers, &model->weights[i], &store->items[i + 1]);
    }
    region_close(&rows);
    return ok;
}

void weights_free(weight_store *store) {
    free(store->items);
    region_close(&store->memory);
}

#include "backends/vulkan/weights.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/topology.h"

#include <stdatomic.h>

enum {
    PIECE_BYTES = 1 << 30,
    TASK_BYTES = 1 << 19, /* bytes that a worker packs and uploads at a time; at least one strip */
};

/* A task is a few strips of one piece. */
typedef struct {
    device_weights *store;
    pool *workers;
    region memory; /* for each worker: a task's strips, then one strip's rows as in the file */
    size_t packed_bytes, worker_bytes;
    gpu_address codebooks[TYPE_COUNT];

    const tensor *source;
    const device_weight *matrix;
    gpu_span piece;
    int first, count, task_strips;
    atomic_bool failed;
    bough_error *error;
} loader;

static size_t strip_size(const device_weight *matrix) {
    return packing_strip_bytes(matrix->type, matrix->columns);
}

static device_weight shape_of(const plan_weight *weight) {
    int rows = (int)(weight->source->rows / MAX(weight->matrices, 1));
    return (device_weight){weight->type, rows, (int)weight->source->columns,
                           DIVIDE_UP(rows, STRIP_OUTPUTS) * weight->matrices};
}

static size_t table_bytes(const device_weight *table) {
    return ROUND_UP((size_t)table->rows * (size_t)table->columns, 32) * sizeof(float);
}

static uint64_t piece_bytes(const device_weight *matrix, int strips) {
    return (uint64_t)strips * strip_size(matrix) + packing_overrun(matrix->type, matrix->columns);
}

uint64_t device_weights_bytes(const plan *model) {
    uint64_t bytes = 0;
    bool counted[TYPE_COUNT] = {0};
    for (size_t i = 0; i < model->weight_count; i++) {
        if (!weight_is_loaded(&model->weights[i])) continue;
        device_weight shape = shape_of(&model->weights[i]);
        uint64_t own = shape.strips ? piece_bytes(&shape, shape.strips) : table_bytes(&shape);
        bytes += ROUND_UP(own, GPU_ALIGNMENT);
        if (!counted[shape.type]) bytes += packing_codebook_words(shape.type) * sizeof(uint32_t);
        counted[shape.type] = true;
    }
    return bytes;
}

static bool upload(loader *load, const void *data, size_t bytes, gpu_address *out) {
    gpu_arena *memory = &load->store->memory;
    gpu_span span;
    if (!gpu_take(memory, bytes, &span, load->error)) return false;
    *out = span.address;
    return gpu_write(memory->device, &span, 0, data, bytes, load->error);
}

static bool load_table(loader *load, device_weight *table) {
    float *values = memory_array(table_bytes(table), 1, load->error);
    table->pieces = NEW(gpu_address, load->error);
    bool ok = values && table->pieces && tensor_read_table(load->source, values, load->error) &&
              upload(load, values, table_bytes(table), table->pieces);
    free(values);
    return ok;
}

static bool load_codebook(loader *load, device_weight *matrix) {
    size_t words = (size_t)packing_codebook_words(matrix->type);
    gpu_address *known = &load->codebooks[matrix->type];
    if (words && !*known) {
        uint32_t entries[MAX_CODEBOOK_WORDS];
        packing_write_codebook(matrix->type, entries);
        if (!upload(load, entries, words * sizeof *entries, known)) return false;
    }
    matrix->codebook = *known;
    return true;
}

static bool send_strips(const loader *load, int first, int count, uint8_t *packed,
                        bough_error *error) {
    const device_weight *matrix = load->matrix;
    uint8_t *rows = packed + load->packed_bytes;
    size_t size = strip_size(matrix);
    int height = DIVIDE_UP(matrix->rows, STRIP_OUTPUTS);
    for (int i = 0; i < count; i++) {
        int strip = load->first + first + i, row = strip % height * STRIP_OUTPUTS;
        int outputs = MIN(STRIP_OUTPUTS, matrix->rows - row);
        if (!tensor_read(load->source, (int64_t)(strip / height) * matrix->rows + row, outputs,
                         rows, error))
            return false;
        packing_write_strip(matrix->type, rows, outputs, matrix->columns,
                            (uint32_t *)(packed + i * size));
    }
    return gpu_write(load->store->memory.device, &load->piece, first * size, packed, count * size,
                     error);
}

static void load_task(void *context, int index, int worker) {
    loader *load = context;
    int first = index * load->task_strips;
    bough_error error;
    if (!load->failed &&
        !send_strips(load, first, MIN(load->task_strips, load->count - first),
                     load->memory.data + worker * load->worker_bytes, &error) &&
        !atomic_exchange(&load->failed, true))
        *load->error = error;
}

/* A piece fits one allocation, and a dispatch can have a workgroup for each of its strips. */
static int most_strips(const gpu_traits *limits, const device_weight *matrix) {
    uint64_t largest = MIN(limits->about.largest_allocation, PIECE_BYTES);
    uint64_t spare = piece_bytes(matrix, 0) + 2 * GPU_ALIGNMENT;
    uint64_t fitting = (largest - MIN(largest, spare)) / strip_size(matrix);
    return (int)MAX(1, MIN(fitting, limits->groups[1]));
}

static bool load_matrix(loader *load, device_weight *matrix) {
    gpu_arena *memory = &load->store->memory;
    int pieces = DIVIDE_UP(matrix->strips, most_strips(gpu_describe(memory->device), matrix));
    matrix->piece_strips = DIVIDE_UP(matrix->strips, pieces);
    matrix->pieces = NEW_ARRAY(gpu_address, (size_t)pieces, load->error);
    if (!matrix->pieces || !load_codebook(load, matrix)) return false;
    load->matrix = matrix;
    load->task_strips = (int)MAX(1, TASK_BYTES / strip_size(matrix));
    for (int i = 0; i < pieces && !load->failed; i++) {
        load->first = i * matrix->piece_strips;
        load->count = MIN(matrix->piece_strips, matrix->strips - load->first);
        if (!gpu_take(memory, piece_bytes(matrix, load->count), &load->piece, load->error))
            return false;
        matrix->pieces[i] = load->piece.address;
        pool_run(load->workers, DIVIDE_UP(load->count, load->task_strips), load_task, load);
    }
    return !load->failed;
}

static bool open_loader(loader *load, int threads) {
    const plan *model = load->store->model;
    size_t rows_bytes = 0;
    load->packed_bytes = TASK_BYTES;
    for (size_t i = 0; i < model->weight_count; i++) {
        if (!weight_is_loaded(&model->weights[i]) || !model->weights[i].matrices) continue;
        device_weight shape = shape_of(&model->weights[i]);
        load->packed_bytes = MAX(load->packed_bytes, strip_size(&shape));
        rows_bytes = MAX(rows_bytes, STRIP_OUTPUTS * type_bytes(shape.type, (size_t)shape.columns));
    }
    load->worker_bytes = load->packed_bytes + rows_bytes;
    load->workers = pool_open(threads, load->error);
    return load->workers &&
           region_open(&load->memory, threads * load->worker_bytes, false, load->error);
}

static device_weight view_of(const plan_weight *weight, const device_weights *lender) {
    device_weight view = lender->items[weight->borrowed];
    view.gap_start = weight->gap_start / STRIP_OUTPUTS;
    view.gap_strips = weight->gap_rows / STRIP_OUTPUTS;
    view.rows -= weight->gap_rows;
    view.strips -= view.gap_strips;
    return view;
}

bool device_weights_load(device_weights *self, gpu *device, const plan *model,
                         const device_weights *lender, int threads, bough_error *error) {
    *self = (device_weights){
        NEW_ARRAY(device_weight, model->weight_count + 1, error), model, {device, GPU_LOCAL}};
    loader load = {self, .error = error};
    bool ok = self->items && open_loader(&load, threads > 0 ? threads : topology_threads());
    for (size_t i = 0; ok && i < model->weight_count; i++) {
        const plan_weight *weight = &model->weights[i];
        device_weight *item = &self->items[i + 1];
        if (weight->borrowed) *item = view_of(weight, lender);
        if (!weight_is_loaded(weight)) continue;
        *item = shape_of(weight);
        load.source = weight->source;
        ok = weight->matrices ? load_matrix(&load, item) : load_table(&load, item);
    }
    pool_close(load.workers);
    region_close(&load.memory);
    return ok;
}

void device_weights_free(device_weights *self) {
    for (size_t i = 0; self->items && i < self->model->weight_count; i++)
        if (!self->model->weights[i].borrowed) free(self->items[i + 1].pieces);
    free(self->items);
    gpu_arena_free(&self->memory);
}

strip_run device_strips_from(const device_weight *matrix, int first) {
    bool before_gap = first < matrix->gap_start;
    int stored = before_gap ? first : first + matrix->gap_strips;
    int within = stored % matrix->piece_strips;
    int end = before_gap ? matrix->gap_start : matrix->strips;
    return (strip_run){matrix->pieces[stored / matrix->piece_strips] + within * strip_size(matrix),
                       MIN(matrix->piece_strips - within, end - first)};
}

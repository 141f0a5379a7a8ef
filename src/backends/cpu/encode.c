/* A job's memory holds every row's residual, then the queries, keys and values that STEP_KEEP
 * stores. BUFFER_RESIDUAL points into it. */
#include "backends/cpu/encode.h"

#include "backends/cpu/project.h"
#include "backends/cpu/segments.h"
#include "plan/uses.h"

#include <string.h>

typedef struct {
    const executor *cpu;
    const step *current;
    const float *unmerged; /* the first row that a STEP_MERGE reads */
} row_job;

static size_t row_bytes(const plan *model, buffer_id id) {
    return (size_t)model->widths[id] * sizeof(float);
}

static size_t job_bytes(const plan *model, int rows) {
    return (size_t)rows * (row_bytes(model, BUFFER_RESIDUAL) + 3 * row_bytes(model, BUFFER_KEY));
}

static float *residual_at(const executor *cpu, int row) {
    return (float *)cpu->job_memory.data + (size_t)row * cpu->model->widths[BUFFER_RESIDUAL];
}

size_t encode_memory_bytes(const plan *model) { return job_bytes(model, model->encoder.most_rows); }

bool encode_open(executor *cpu, bough_error *error) {
    const plan *model = cpu->model;
    INVARIANT(model->encoder.head_size <= MAX_HEAD_SIZE);
    return region_open(&cpu->job_memory, encode_memory_bytes(model), true, error);
}

static void norm_row(void *context, int row, int worker) {
    (void)worker;
    const row_job *job = context;
    const executor *cpu = job->cpu;
    const layer_norm_step *norm = &job->current->layer_norm;
    cpu->kernels->encoder->layer_norm(
        buffer_row(cpu, norm->in, row), weight_vector(&cpu->weights, norm->weights),
        weight_vector(&cpu->weights, norm->bias), cpu->model->widths[norm->in], norm->epsilon,
        buffer_row(cpu, norm->out, row));
}

/* Strides within a merged row: from one channel to the next, and from one source row to the
 * next. */
typedef struct {
    int channel, part;
} merge_strides;

static merge_strides strides_of(const row_job *job) {
    merge_step merge = job->current->merge;
    return merge.interleaved ? (merge_strides){merge.rows, 1}
                             : (merge_strides){1, job->cpu->model->widths[BUFFER_RESIDUAL]};
}

static void gather_row(void *context, int row, int worker) {
    (void)worker;
    const row_job *job = context;
    int width = job->cpu->model->widths[BUFFER_RESIDUAL], parts = job->current->merge.rows;
    const float *in = job->unmerged + (size_t)row * parts * width;
    float *out = buffer_row(job->cpu, BUFFER_MERGED, row);
    merge_strides apart = strides_of(job);
    for (int k = 0; k < parts; k++)
        for (int c = 0; c < width; c++) out[k * apart.part + c * apart.channel] = in[k * width + c];
}

/* This runs as a separate parallel loop, since it overwrites rows that other tasks gather. */
static void average_row(void *context, int row, int worker) {
    (void)worker;
    const row_job *job = context;
    int width = job->cpu->model->widths[BUFFER_RESIDUAL], parts = job->current->merge.rows;
    const float *in = buffer_row(job->cpu, BUFFER_MERGED, row);
    float *out = buffer_row(job->cpu, BUFFER_RESIDUAL, row);
    merge_strides apart = strides_of(job);
    for (int c = 0; c < width; c++) {
        float sum = 0;
        for (int k = 0; k < parts; k++) sum += in[k * apart.part + c * apart.channel];
        out[c] = sum / (float)parts;
    }
}

static void run_step(executor *cpu, const encoder_piece *piece, const step *next) {
    row_job job = {cpu, next};
    float *kept = residual_at(cpu, piece->job->rows);
    switch (next->kind) {
    case STEP_PROJECT: project_run(cpu, &next->project, false); break;
    case STEP_LAYER_NORM: pool_run(cpu->workers, cpu->rows, norm_row, &job); break;
    case STEP_KEEP: segments_keep(cpu, piece, next->attention, kept); break;
    case STEP_ENCODER_ATTEND: segments_attend(cpu, piece, next->attention, kept); break;
    default:
        INVARIANT(next->kind == STEP_MERGE);
        job.unmerged = residual_at(cpu, piece->first_row * next->merge.rows);
        pool_run(cpu->workers, cpu->rows, gather_row, &job);
        pool_run(cpu->workers, cpu->rows, average_row, &job);
    }
}

static bool read_weights(executor *cpu, const step *next, bough_error *error) {
    const step_uses uses = uses_of(cpu->model, next);
    for (int i = 0; i < uses.weight_count; i++)
        if (!weights_read(&cpu->weights, cpu->model, uses.weights[i], cpu->workers,
                          cpu->base.threads, error))
            return false;
    return true;
}

static void take_rows(const executor *cpu, buffer_id id, const float *rows) {
    size_t bytes = (size_t)cpu->rows * row_bytes(cpu->model, id);
    if (bytes) memcpy(cpu->buffers[id], rows, bytes);
}

/* Copies a piece's output to the caller. After a large job's last rows, the job's memory is
 * returned to the system. */
static void hand_out(const executor *cpu, const encoder_piece *piece) {
    const plan *model = cpu->model;
    buffer_id output = model->encoder.output;
    memcpy(piece->out, cpu->buffers[output], (size_t)cpu->rows * row_bytes(model, output));
    int rows = piece->job->rows;
    if (rows > MAX_BATCH_ROWS &&
        piece->first_row + piece->rows == encoder_rows_at(model, (int)model->step_count - 1, rows))
        region_discard(&cpu->job_memory, 0, job_bytes(model, rows));
}

bool encode_piece(backend *self, const encoder_piece *piece, bough_error *error) {
    executor *cpu = (executor *)self;
    const plan *model = cpu->model;
    INVARIANT(piece->rows > 0 && piece->rows <= MAX_BATCH_ROWS);
    INVARIANT(piece->job->rows <= model->encoder.most_rows);
    INVARIANT(!piece->job->careful || 2 * piece->rows <= MAX_BATCH_ROWS);
    cpu->rows = piece->rows;
    cpu->careful = piece->job->careful;
    cpu->buffers[BUFFER_RESIDUAL] = residual_at(cpu, piece->first_row);
    if (piece->first_step == 0) {
        take_rows(cpu, BUFFER_RESIDUAL, piece->residual);
        take_rows(cpu, BUFFER_FEATURES, piece->features);
    }
    for (int i = piece->first_step; i < piece->end_step; i++) {
        if (!read_weights(cpu, &model->steps[i], error)) return false;
        run_step(cpu, piece, &model->steps[i]);
    }
    if (piece->end_step == (int)model->step_count) hand_out(cpu, piece);
    return true;
}

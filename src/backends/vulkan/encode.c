/* A job's residuals, queries, keys, values, rotations and views stay on the device from its first
 * piece to its last. Pieces differ in their rows and steps, so each is recorded afresh. */
#include "backends/vulkan/encode.h"

#include "backends/vulkan/record.h"
#include "backends/vulkan/row_steps.h"

enum { MIX_TILE = 64, KEPT_PARTS = 3 };

typedef struct {
    gpu_address kept[KEPT_PARTS], buffers[KEPT_PARTS], table;
    int32_t heads, job_rows, first_row, rows;
    float scale;
} encoder_push;

static uint64_t head_quads(const plan *model) {
    return (uint64_t)model->encoder.heads * (uint64_t)DIVIDE_UP(model->encoder.head_size, 4);
}

/* The most rows that a step reads of the rotations or of a view. */
static uint64_t table_rows(const plan *model, int part, int rows) {
    for (int i = 0; i < (int)model->step_count; i++) {
        const step *next = &model->steps[i];
        if (part == JOB_ROTATIONS
                ? next->kind == STEP_KEEP && next->attention.rotated
                : next->kind == STEP_ENCODER_ATTEND && next->attention.view == part - JOB_VIEWS)
            return (uint64_t)encoder_rows_at(model, i, rows);
    }
    return 0;
}

static uint64_t part_bytes(const plan *model, int part, int rows) {
    if (part == JOB_RESIDUAL) return rows_bytes(model, BUFFER_RESIDUAL, rows) + GPU_ALIGNMENT;
    if (part < JOB_ROTATIONS) return (uint64_t)rows * head_quads(model) * 4 * sizeof(float);
    return table_rows(model, part, rows) *
           (part == JOB_ROTATIONS ? model->encoder.head_size * sizeof(float) : sizeof(row_range));
}

uint64_t encode_job_bytes(const plan *model) {
    uint64_t bytes = 0;
    for (int part = 0; part < JOB_PARTS; part++)
        bytes += part_bytes(model, part, model->encoder.most_rows);
    return bytes;
}

static void forget_job(gpu_executor *self) {
    gpu_arena_free(&self->job.arena);
    self->job = (job_memory){{self->device, GPU_LOCAL}};
}

/* The shader would loop for ever on a row that lies outside its own segment. */
static void check_view(const row_range *view, int rows) {
    for (int row = 0; row < rows; row++)
        INVARIANT(view[row].from >= 0 && view[row].from <= row && row < view[row].to &&
                  view[row].to <= rows);
}

/* Small jobs reuse memory that stays allocated. A large job gets its own. */
static bool begin_job(gpu_executor *self, const encoder_job *job, bough_error *error) {
    const plan *model = self->model;
    int rows = MAX(job->rows, MIN(model->encoder.most_rows, MAX_BATCH_ROWS));
    if (self->job.rows != rows) {
        forget_job(self);
        for (int part = 0; part < JOB_PARTS; part++)
            if (!gpu_take(&self->job.arena, part_bytes(model, part, rows), &self->job.parts[part],
                          error)) {
                forget_job(self);
                return false;
            }
        self->job.rows = rows;
    }
    for (int part = JOB_ROTATIONS; part < JOB_PARTS; part++) {
        const void *table =
            part == JOB_ROTATIONS ? (const void *)job->rotations : job->views[part - JOB_VIEWS];
        size_t bytes = part_bytes(model, part, job->rows);
        if (part != JOB_ROTATIONS) check_view(table, (int)(bytes / sizeof(row_range)));
        if (bytes && !gpu_write(self->device, &self->job.parts[part], 0, table, bytes, error))
            return false;
    }
    return true;
}

static gpu_address residual_at(const gpu_executor *self, int row) {
    return self->job.parts[JOB_RESIDUAL].address + rows_bytes(self->model, BUFFER_RESIDUAL, row);
}

static encoder_push push_for(const gpu_executor *self, const encoder_piece *piece) {
    encoder_push push = {.heads = self->model->encoder.heads,
                         .job_rows = piece->job->rows,
                         .first_row = piece->first_row,
                         .rows = piece->rows,
                         .scale = self->model->encoder.attention_scale};
    for (int i = 0; i < KEPT_PARTS; i++) push.kept[i] = self->job.parts[JOB_KEPT + i].address;
    return push;
}

static void record_keep(const gpu_executor *self, const frame *pass, const encoder_piece *piece,
                        encoder_attend_step attention) {
    static const buffer_id SOURCES[KEPT_PARTS] = {BUFFER_QUERY, BUFFER_KEY, BUFFER_VALUE};
    encoder_push push = push_for(self, piece);
    for (int i = 0; i < KEPT_PARTS; i++) push.buffers[i] = pass->buffers[SOURCES[i]];
    push.table = attention.rotated ? self->job.parts[JOB_ROTATIONS].address : 0;
    uint32_t parts = (uint32_t)DIVIDE_UP(head_quads(self->model), WORKGROUP);
    gpu_dispatch(pass->commands,
                 &(gpu_launch){{"keep", {WORKGROUP, (uint32_t)self->model->encoder.head_size}},
                               &push,
                               sizeof push,
                               {parts, (uint32_t)pass->rows, KEPT_PARTS}});
}

static void record_encoder_attend(const gpu_executor *self, const frame *pass,
                                  const encoder_piece *piece, encoder_attend_step attention) {
    encoder_push push = push_for(self, piece);
    push.buffers[0] = pass->buffers[BUFFER_ATTENDED];
    push.table = self->job.parts[JOB_VIEWS + attention.view].address;
    gpu_launch launch = {{"encoder_attend", {WORKGROUP, (uint32_t)self->model->encoder.head_size}},
                         &push,
                         sizeof push,
                         {(uint32_t)DIVIDE_UP(pass->rows, MIX_TILE), (uint32_t)push.heads}};
    const row_range *view = piece->job->views[attention.view] + piece->first_row;
    for (int row = 0; row < pass->rows; row++)
        launch.cost += 8 * head_quads(self->model) * (uint64_t)(view[row].to - view[row].from);
    gpu_dispatch(pass->commands, &launch);
}

static void record_merge(const gpu_executor *self, const frame *pass, const encoder_piece *piece,
                         merge_step merge) {
    struct {
        gpu_address unmerged, merged, means;
        int32_t width, parts, interleaved, averages;
    } push = {residual_at(self, piece->first_row * merge.rows),
              pass->buffers[BUFFER_MERGED],
              pass->buffers[BUFFER_RESIDUAL],
              self->model->widths[BUFFER_RESIDUAL],
              merge.rows,
              merge.interleaved};
    const gpu_launch launch = {{"merge_rows", {WORKGROUP}},
                               &push,
                               sizeof push,
                               {(uint32_t)DIVIDE_UP(push.width, WORKGROUP), (uint32_t)pass->rows}};
    gpu_dispatch(pass->commands, &launch);
    gpu_barrier(pass->commands);
    push.averages = true;
    gpu_dispatch(pass->commands, &launch);
}

static void record_piece(const gpu_executor *self, const encoder_piece *piece, gpu_commands *list) {
    frame pass = {list, piece->rows};
    for (buffer_id id = 0; id < BUFFER_COUNT; id++) pass.buffers[id] = self->scratch[id].address;
    pass.buffers[BUFFER_RESIDUAL] = residual_at(self, piece->first_row);
    for (int i = piece->first_step; i < piece->end_step; i++) {
        const step *next = &self->model->steps[i];
        switch (next->kind) {
        case STEP_PROJECT: products_record(self->weights, &pass, next); break;
        case STEP_LAYER_NORM: row_steps_record(self, &pass, next); break;
        case STEP_KEEP: record_keep(self, &pass, piece, next->attention); break;
        case STEP_ENCODER_ATTEND: record_encoder_attend(self, &pass, piece, next->attention); break;
        default: INVARIANT(next->kind == STEP_MERGE); record_merge(self, &pass, piece, next->merge);
        }
        gpu_barrier(list);
    }
}

/* Where a buffer has the piece's rows. */
typedef struct {
    const gpu_span *span;
    uint64_t offset, bytes;
} piece_rows;

static piece_rows rows_in(const gpu_executor *self, const encoder_piece *piece, buffer_id id) {
    bool lasts = id == BUFFER_RESIDUAL;
    return (piece_rows){lasts ? &self->job.parts[JOB_RESIDUAL] : &self->scratch[id],
                        lasts ? rows_bytes(self->model, id, piece->first_row) : 0,
                        rows_bytes(self->model, id, piece->rows)};
}

static bool send_rows(const gpu_executor *self, const encoder_piece *piece, buffer_id id,
                      const float *values, bough_error *error) {
    piece_rows to = rows_in(self, piece, id);
    return !to.bytes || gpu_write(self->device, to.span, to.offset, values, to.bytes, error);
}

static bool hand_out(gpu_executor *self, const encoder_piece *piece, bough_error *error) {
    const plan *model = self->model;
    piece_rows from = rows_in(self, piece, model->encoder.output);
    bool ok = gpu_read(self->device, from.span, from.offset, piece->out, from.bytes, error);
    int rows = encoder_rows_at(model, (int)model->step_count - 1, piece->job->rows);
    if (self->job.rows > MAX_BATCH_ROWS && piece->first_row + piece->rows == rows) forget_job(self);
    return ok;
}

bool encode_run(gpu_executor *self, const encoder_piece *piece, bough_error *error) {
    INVARIANT(piece->rows > 0 && piece->rows <= MAX_BATCH_ROWS);
    INVARIANT(piece->job->rows <= self->model->encoder.most_rows);
    if (piece->first_step == 0 &&
        !((piece->first_row > 0 || begin_job(self, piece->job, error)) &&
          send_rows(self, piece, BUFFER_RESIDUAL, piece->residual, error) &&
          send_rows(self, piece, BUFFER_FEATURES, piece->features, error)))
        return false;
    gpu_commands *list = gpu_commands_open(self->device, error);
    if (!list) return false;
    record_piece(self, piece, list);
    self->base.dispatches = gpu_dispatch_count(list);
    bool ok = gpu_commands_finish(list, error) && gpu_run(self->device, &list, 1, error);
    gpu_commands_close(list);
    return ok && (piece->end_step < (int)self->model->step_count || hand_out(self, piece, error));
}

#include "backends/vulkan/record.h"

#include "backends/vulkan/attend.h"
#include "backends/vulkan/deltanet.h"
#include "backends/vulkan/row_steps.h"
#include "plan/uses.h"

static bool is_skipped(const step *current, int kind) { return current->skipped >> kind & 1; }

size_t record_tail_start(const plan *model, int kind) {
    size_t at = 0;
    while (at < model->step_count &&
           (model->steps[at].kind != STEP_SELECT || is_skipped(&model->steps[at], kind)))
        at++;
    return at;
}

static frame frame_of(const gpu_executor *self, gpu_commands *list, int first, int rows) {
    frame pass = {list, rows, .tokens = self->rooms[ROOM_TABLES].address};
    for (buffer_id id = 0; id < BUFFER_COUNT; id++)
        pass.buffers[id] = self->scratch[id].address +
                           (id == BUFFER_LOGITS ? 0 : rows_bytes(self->model, id, first));
    return pass;
}

/* The logits of a whole batch would take hundreds of megabytes, so they are computed and copied out
 * in slices. */
static void record_head(const gpu_executor *self, const frame *pass, const step *head) {
    for (int first = 0; first < pass->rows; first += LOGITS_ROWS) {
        frame part = frame_of(self, pass->commands, first, MIN(LOGITS_ROWS, pass->rows - first));
        products_record(self->weights, &part, head);
        gpu_copy(pass->commands, &self->rooms[ROOM_LOGITS],
                 rows_bytes(self->model, BUFFER_LOGITS, first), &self->scratch[BUFFER_LOGITS], 0,
                 rows_bytes(self->model, BUFFER_LOGITS, part.rows));
    }
}

static void record_step(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                        const step *current) {
    switch (current->kind) {
    case STEP_EMBED:
        if (current->embed.table) products_record(self->weights, pass, current);
        break;
    case STEP_PROJECT:
    case STEP_GATED:
    case STEP_MOE:
        if (step_writes(self->model, current, BUFFER_LOGITS))
            record_head(self, pass, current);
        else
            products_record(self->weights, pass, current);
        break;
    case STEP_ATTEND:
    case STEP_STORE: attend_record(self, pass, shape, current); break;
    case STEP_DELTANET: delta_record(self, pass, shape, current); break;
    case STEP_SELECT:
        if (shape->moves) row_steps_select(self, pass, current->selected);
        break;
    case STEP_ADD_NORMED:
    case STEP_COPY:
    case STEP_CONVOLVE: row_steps_record(self, pass, current); break;
    default: INVARIANT(!"a decoder's step");
    }
    gpu_barrier(pass->commands);
}

static void record_steps(const gpu_executor *self, gpu_commands *list, const pass_shape *shape,
                         size_t first, size_t end) {
    const plan *model = self->model;
    const frame pass = frame_of(self, list, 0, shape->rows);
    bool writes_hidden_states = false;
    for (const step *next = model->steps + first; next < model->steps + end; next++) {
        if (is_skipped(next, shape->kind)) continue;
        record_step(self, &pass, shape, next);
        writes_hidden_states |= step_writes(model, next, BUFFER_HIDDEN_STATES);
    }
    if (writes_hidden_states)
        gpu_copy(list, &self->rooms[ROOM_HIDDEN_STATES], 0, &self->scratch[BUFFER_HIDDEN_STATES], 0,
                 rows_bytes(model, BUFFER_HIDDEN_STATES, shape->rows));
}

static void record_inputs(const gpu_executor *self, gpu_commands *list, const pass_shape *shape) {
    const gpu_span *rooms = self->rooms;
    gpu_copy(list, &rooms[ROOM_TABLES], 0, &rooms[ROOM_SENT], 0, (uint64_t)shape->table_bytes);
    if (shape->features)
        gpu_copy(list, &self->scratch[BUFFER_FEATURES], 0, &rooms[ROOM_FEATURES], 0,
                 rows_bytes(self->model, BUFFER_FEATURES, shape->rows));
    if (shape->embeddings)
        gpu_copy(list, &self->scratch[BUFFER_RESIDUAL], 0, &rooms[ROOM_EMBEDDINGS], 0,
                 rows_bytes(self->model, BUFFER_RESIDUAL, shape->rows));
}

static void record_part(const gpu_executor *self, gpu_commands *list, const pass_shape *shape) {
    size_t tail = record_tail_start(self->model, shape->kind);
    if (shape->part == PART_BODY) {
        record_inputs(self, list, shape);
        record_steps(self, list, shape, 0, tail);
    } else if (shape->part == PART_TAIL) {
        record_steps(self, list, shape, tail, self->model->step_count);
    } else {
        gpu_copy(list, &self->rooms[ROOM_TABLES], offsetof(table_head, runs),
                 &self->rooms[ROOM_SENT], 0, sizeof(int32_t));
        if (shape->moves) attend_record_commit(self, list);
        delta_record_commit(self, list);
    }
}

static void forget(recording *old) {
    gpu_commands_close(old->commands);
    *old = (recording){0};
}

gpu_commands *record_find(gpu_executor *self, const pass_shape *shape, bough_error *error) {
    recording *oldest = self->recordings;
    for (recording *known = self->recordings; known < self->recordings + RECORDINGS; known++) {
        if (known->commands && memcmp(&known->shape, shape, sizeof *shape) == 0) {
            known->last_use = ++self->uses;
            return known->commands;
        }
        if (known->last_use < oldest->last_use) oldest = known;
    }
    forget(oldest);
    gpu_commands *list = gpu_commands_open(self->device, error);
    if (!list) return NULL;
    record_part(self, list, shape);
    *oldest = (recording){*shape, list, ++self->uses};
    if (!gpu_commands_finish(list, error)) forget(oldest);
    return oldest->commands;
}

void record_forget_all(gpu_executor *self) {
    for (int i = 0; i < RECORDINGS; i++) forget(&self->recordings[i]);
}

bool record_fit_room(gpu_executor *self, room_id id, uint64_t bytes, bough_error *error) {
    if (self->rooms[id].address && self->rooms[id].bytes >= bytes) return true;
    record_forget_all(self);
    gpu_arena *arena = &self->room_arenas[id];
    gpu_arena_free(arena);
    self->rooms[id] = (gpu_span){0};
    *arena = (gpu_arena){self->device, id < ROOM_SENT     ? GPU_LOCAL
                                       : id < ROOM_LOGITS ? GPU_TO_DEVICE
                                                          : GPU_TO_HOST};
    return gpu_take(arena, bytes, &self->rooms[id], error);
}

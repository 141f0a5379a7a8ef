#include "backends/vulkan/passes.h"

#include "backends/vulkan/attend.h"
#include "backends/vulkan/deltanet.h"
#include "backends/vulkan/record.h"

enum {
    LEAST_ROWS = 16, /* in a room, so that decoding and drafting seldom have to grow it */
    USUAL_TAPE_ROWS = 64,
    LEAST_TABLE_BYTES = 16 << 10,
    USUAL_TABLE_BYTES = 2 << 20,
};

void passes_add_needs(const plan *model, memory_needs *needs) {
    needs->scratch += USUAL_TABLE_BYTES + delta_tape_bytes(model, USUAL_TAPE_ROWS);
    needs->host += USUAL_TABLE_BYTES + rows_bytes(model, BUFFER_LOGITS, LOGITS_ROWS) +
                   rows_bytes(model, BUFFER_FEATURES, MAX_BATCH_ROWS) +
                   rows_bytes(model, BUFFER_RESIDUAL, MAX_BATCH_ROWS) +
                   rows_bytes(model, BUFFER_HIDDEN_STATES, MAX_BATCH_ROWS);
}

static int room_rows(int rows) { return rows ? power_of_two_from(MAX(rows, LEAST_ROWS)) : 0; }

static bool fit_rooms(gpu_executor *self, const pass_shape *body, int logits, bough_error *error) {
    const plan *model = self->model;
    int rows = room_rows(body->rows);
    const uint64_t needed[ROOMS] = {
        [ROOM_TABLES] = (uint64_t)body->table_bytes,
        [ROOM_TAPE] = delta_tape_bytes(model, room_rows(self->tables.taped)),
        [ROOM_SENT] = (uint64_t)body->table_bytes,
        [ROOM_FEATURES] = rows_bytes(model, BUFFER_FEATURES, body->features ? rows : 0),
        [ROOM_EMBEDDINGS] = rows_bytes(model, BUFFER_RESIDUAL, body->embeddings ? rows : 0),
        [ROOM_LOGITS] = rows_bytes(model, BUFFER_LOGITS, room_rows(MAX(logits, 1))),
        [ROOM_HIDDEN_STATES] = rows_bytes(model, BUFFER_HIDDEN_STATES, rows),
    };
    for (room_id id = 0; id < ROOMS; id++)
        if ((needed[id] || id == ROOM_LOGITS) && !record_fit_room(self, id, needed[id], error))
            return false;
    self->base.hidden_states = (const float *)self->rooms[ROOM_HIDDEN_STATES].mapped;
    return true;
}

static bool write_tables(gpu_executor *self, const batch *work, pass_shape *body,
                         bough_error *error) {
    pass_tables *tables = &self->tables;
    tables_place_rows(tables, work);
    *body = (pass_shape){PART_BODY, work->kind, work->row_count,
                         .runs = self->model->recurrent_layers ? tables->runs : 0};
    for (const batch_row *row = work->rows; row < work->rows + work->row_count; row++) {
        INVARIANT(row->embedding || (row->token >= 0 && row->token < self->tokens));
        body->features |= row->features != NULL;
        body->embeddings |= row->embedding != NULL;
    }
    attend_share_out(self, body);
    if (!tables_add_lists(tables, work, self->model, &self->pages, &self->states, error) ||
        !buffer_check(&tables->lists, error))
        return false;
    body->table_bytes = power_of_two_from(MAX((int)tables_bytes(tables), LEAST_TABLE_BYTES));
    return true;
}

static void send_row(gpu_executor *self, room_id room, buffer_id id, int row, const float *values) {
    if (values && self->model->widths[id])
        memcpy(self->rooms[room].mapped + rows_bytes(self->model, id, row), values,
               rows_bytes(self->model, id, 1));
}

static void send_inputs(gpu_executor *self, const batch *work) {
    const pass_tables *tables = &self->tables;
    uint8_t *sent = self->rooms[ROOM_SENT].mapped;
    size_t head_bytes = tables_head_bytes(tables->rows);
    memcpy(sent, &tables->head, head_bytes);
    memcpy(sent + head_bytes, buffer_view(&tables->lists).data, tables->lists.length);
    for (int row = 0; row < work->row_count; row++) {
        send_row(self, ROOM_FEATURES, BUFFER_FEATURES, row, work->rows[row].features);
        send_row(self, ROOM_EMBEDDINGS, BUFFER_RESIDUAL, row, work->rows[row].embedding);
    }
}

static bool run_parts(gpu_executor *self, const pass_shape *shapes, int count, bough_error *error) {
    gpu_commands *lists[2];
    for (int i = 0; i < count; i++) {
        lists[i] = record_find(self, &shapes[i], error);
        if (!lists[i]) return false;
        self->base.dispatches += gpu_dispatch_count(lists[i]);
    }
    return gpu_run(self->device, lists, count, error);
}

bool passes_run(gpu_executor *self, const batch *work, bough_error *error) {
    pass_shape parts[2];
    if (!write_tables(self, work, &parts[0], error)) return false;
    int wanted = self->tables.wanted;
    bool selects = record_tail_start(self->model, work->kind) < self->model->step_count;
    bool all_scored = !selects && work->kind != PASS_STORE;
    if (!fit_rooms(self, &parts[0], all_scored ? work->row_count : wanted, error)) return false;
    send_inputs(self, work);
    parts[1] = (pass_shape){PART_TAIL, work->kind, wanted,
                            .moves = wanted && self->tables.head.wanted[wanted - 1] >= wanted};
    self->base.dispatches = 0;
    return run_parts(self, parts, selects && wanted ? 2 : 1, error);
}

bool passes_commit(gpu_executor *self, int row, bough_error *error) {
    INVARIANT(row >= 0 && row < self->tables.rows);
    const table_row *tip = &self->tables.head.rows[row];
    const pass_shape shape = {PART_COMMIT, .moves = tip->path != 0};
    if (tip->tape < 0 || (!shape.moves && !self->model->recurrent_layers)) return true;
    memcpy(self->rooms[ROOM_SENT].mapped, &(int32_t){row}, sizeof(int32_t));
    return run_parts(self, &shape, 1, error);
}

#include "backends/vulkan/tables.h"

#include "plan/attention.h"

_Static_assert(sizeof(table_row) == 48, "as the shaders lay it out");

static int run_end(const batch *work, int first) {
    int end = first + 1;
    while (end < work->row_count && work->rows[end].sequence == work->rows[first].sequence) end++;
    return end;
}

static void place_run(pass_tables *self, const batch *work, int first, int end) {
    int index = work->rows[first].sequence;
    INVARIANT(index >= 0 && index < work->sequence_count);
    const batch_sequence *sequence = &work->sequences[index];
    table_head *head = &self->head;
    for (int row = first; row < end; row++) {
        const batch_row *entry = &work->rows[row];
        INVARIANT(entry->parent == -1 || (entry->parent >= first && entry->parent < row));
        int position =
            entry->parent < 0 ? sequence->length : head->rows[entry->parent].position + 1;
        int slot = sequence->length + row - first;
        INVARIANT(slot == position || !sequence->settled);
        head->rows[row] = (table_row){position,
                                      slot,
                                      sequence->length,
                                      first,
                                      end,
                                      entry->parent,
                                      .tape = sequence->settled ? -1 : self->taped};
        head->tokens[row] = entry->embedding ? -1 : entry->token;
        if (entry->wants_logits) head->wanted[self->wanted++] = row;
    }
    head->runs[self->runs++] = first;
    self->longest_run = MAX(self->longest_run, end - first);
    if (!sequence->settled) self->taped += end - first;
}

void tables_place_rows(pass_tables *self, const batch *work) {
    INVARIANT(work->row_count > 0 && work->row_count <= MAX_BATCH_ROWS);
    self->rows = work->row_count;
    self->wanted = self->runs = self->taped = self->longest_run = 0;
    buffer_truncate(&self->lists, 0);
    for (int first = 0, end; first < work->row_count; first = end) {
        end = run_end(work, first);
        place_run(self, work, first, end);
    }
}

/* RoPE's angles are computed on the host, since a device's sine is imprecise at the angles of a
 * long context. */
static void add_rotations(pass_tables *self, table_row *row, const int *shift, const plan *model) {
    float rotations[MAX_KV_GROUPS * MAX_HEAD_SIZE];
    plan_write_rotations(model, row->position, shift, rotations);
    row->rotation = tables_offset(self);
    buffer_add(&self->lists, rotations, (size_t)plan_rotations_width(model) * sizeof *rotations);
}

/* If a row's slot equals its position, so does each ancestor's, and it needs no list. */
static void add_path(pass_tables *self, table_row *row) {
    if (row->slot == row->position) return;
    int32_t slots[MAX_BATCH_ROWS];
    int count = row->position + 1 - row->committed;
    slots[count - 1] = row->slot;
    for (int i = count - 2, at = row->parent; i >= 0; i--, at = self->head.rows[at].parent)
        slots[i] = self->head.rows[at].slot;
    row->path = tables_offset(self);
    buffer_add(&self->lists, slots, (size_t)count * sizeof *slots);
}

static bool add_pages(pass_tables *self, device_pool *pool, const int32_t *pages, int slots,
                      bough_error *error) {
    enum { AT_ONCE = 256 };
    gpu_address addresses[AT_ONCE];
    for (int done = 0, total = DIVIDE_UP(slots, PAGE_TOKENS); done < total; done += AT_ONCE) {
        int count = MIN(AT_ONCE, total - done);
        if (!device_pool_find(pool, pages + done, count, addresses, error))
            return FAIL_IN(error, "KV cache");
        buffer_add(&self->lists, addresses, (size_t)count * sizeof *addresses);
    }
    return true;
}

bool tables_add_lists(pass_tables *self, const batch *work, const plan *model, device_pool *pages,
                      device_pool *states, bough_error *error) {
    for (int run = 0; run < self->runs; run++) {
        table_row *rows = self->head.rows;
        int first = self->head.runs[run], end = rows[first].end;
        const batch_sequence *sequence = &work->sequences[work->rows[first].sequence];
        int32_t pages_at = tables_offset(self), place = sequence->state;
        gpu_address state = 0;
        if (states->item_bytes && !device_pool_find(states, &place, 1, &state, error))
            return FAIL_IN(error, "a sequence's state");
        if (pages->item_bytes &&
            !add_pages(self, pages, sequence->pages, rows[end - 1].slot + 1, error))
            return false;
        for (int row = first; row < end; row++) {
            rows[row].pages = pages_at;
            rows[row].state = state;
            add_rotations(self, &rows[row], work->rows[row].shift, model);
            add_path(self, &rows[row]);
        }
    }
    return true;
}

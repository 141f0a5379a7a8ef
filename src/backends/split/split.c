#include "backends/split/split.h"

#include "base/memory.h"
#include "plan/attention.h"

#include <stdio.h>

/* There is one extra part for a tied embedding table, which it borrows from the head's part. */
enum { MAX_PARTS = MAX_DEVICES + 1 };

typedef struct {
    plan_cut cut;
    backend *device;
} part;

typedef struct {
    backend base;
    char name[MAX_DEVICES * (DEVICE_ID_BYTES + 8)];
    const plan *whole;
    part parts[MAX_PARTS]; /* the head's part is first, so a pass runs them in reverse */
    int count;
    backend *table_holder;
    /* Collects the parts' hidden states. It is unused if the head's part writes all of them. */
    region hidden_states;
    batch_row rows[MAX_BATCH_ROWS];
} split;

/* ---- A pass ---- */

static void gather_hidden_states(split *self, const part *from, int rows) {
    const plan *steps = &from->cut.steps;
    size_t width = (size_t)from->cut.hidden_states_width,
           stride = (size_t)steps->widths[BUFFER_HIDDEN_STATES];
    for (const step *next = steps->steps; next < steps->steps + steps->step_count; next++) {
        if (next->kind != STEP_COPY || next->copy.out != BUFFER_HIDDEN_STATES) continue;
        size_t offset = (size_t)next->copy.offset;
        for (size_t row = 0; offset < width && row < (size_t)rows; row++)
            memcpy((float *)self->hidden_states.data + row * width + offset,
                   from->device->hidden_states + row * stride + offset,
                   (size_t)steps->widths[next->copy.in] * sizeof(float));
    }
}

/* Prepares the batch's rows for the next part. `before` is the part that has just run, or NULL. */
static void pass_rows(split *self, const batch *work, const part *before, bool to_head) {
    for (int i = 0; i < work->row_count; i++) {
        batch_row *row = &self->rows[i];
        *row = work->rows[i];
        if (before)
            row->embedding = before->device->hidden_states + before->cut.hidden_states_width +
                             (size_t)i * (size_t)before->cut.steps.widths[BUFFER_HIDDEN_STATES];
        if (to_head) continue;
        row->wants_logits = false;
        row->features = NULL;
    }
}

static void count_dispatches(split *self) {
    self->base.dispatches = 0;
    for (int i = 0; i < self->count; i++)
        self->base.dispatches += self->parts[i].device->dispatches;
}

static float *run(backend *base, const batch *work, bough_error *error) {
    split *self = (split *)base;
    batch passed = *work;
    passed.rows = self->rows;
    /* Only a drafter's pass can skip the embedding. A split drafter has just two parts, so only the
     * head's part then runs. */
    bool embeds = !(self->whole->steps[0].skipped >> work->kind & 1);
    const part *before = NULL;
    float *logits = NULL;
    for (int i = embeds ? self->count - 1 : 0; i >= 0; before = &self->parts[i--]) {
        backend *device = self->parts[i].device;
        pass_rows(self, work, before, i == 0);
        logits = device->run(device, &passed, error);
        if (!logits) return NULL;
        if (self->hidden_states.data) gather_hidden_states(self, &self->parts[i], work->row_count);
    }
    if (!self->hidden_states.data) base->hidden_states = self->parts[0].device->hidden_states;
    count_dispatches(self);
    return logits;
}

/* ---- Pages and states ---- */

static bool has_layers(const part *each) {
    const plan *steps = &each->cut.steps;
    return plan_has_attention(steps) || steps->recurrent_layers;
}

/* Iterates over the back ends that hold KV or recurrent state. Start with *at = 0. */
static bool next_keeper(backend *base, int *at, backend **device) {
    const split *self = (split *)base;
    while (*at < self->count && !has_layers(&self->parts[*at])) ++*at;
    if (*at == self->count) return false;
    *device = self->parts[(*at)++].device;
    return true;
}

static void commit(backend *base, const batch *work, int row) {
    backend *device;
    for (int at = 0; next_keeper(base, &at, &device);) device->commit(device, work, row);
    count_dispatches((split *)base);
}

static bool reserve(backend *base, int pages, int states, bough_error *error) {
    const split *self = (split *)base;
    for (const part *each = self->parts; each < self->parts + self->count; each++)
        if (!each->device->reserve(each->device, pages, states, error)) return false;
    return true;
}

static void transfer_page(backend *base, int page, transfer *move) {
    backend *device;
    for (int at = 0; next_keeper(base, &at, &device);) device->transfer_page(device, page, move);
}

static void transfer_state(backend *base, int state, transfer *move) {
    backend *device;
    for (int at = 0; next_keeper(base, &at, &device);) device->transfer_state(device, state, move);
}

static void discard_page(backend *base, int page) {
    backend *device;
    for (int at = 0; next_keeper(base, &at, &device);) device->discard_page(device, page);
}

static bool check(backend *base, bough_error *error) {
    const split *self = (split *)base;
    for (int i = 0; i < self->count; i++)
        if (!backend_works(self->parts[i].device, error)) return false;
    return true;
}

/* ---- Opening ---- */

/* Closes the parts in reverse, because a part that borrows weights comes after their owner. */
static void close_split(backend *base) {
    split *self = (split *)base;
    for (int i = self->count - 1; i >= 0; i--) {
        if (self->parts[i].device) self->parts[i].device->close(self->parts[i].device);
        cut_close(&self->parts[i].cut);
    }
    region_close(&self->hidden_states);
    free(self);
}

static backend *open_beside(backend *base, const plan *beside, bough_error *error);

static split *new_split(const plan *whole, bough_error *error) {
    split *self = NEW(split, error);
    if (!self) return NULL;
    self->whole = whole;
    self->base = (backend){.device = self->name,
                           .reserve = reserve,
                           .run = run,
                           .commit = commit,
                           .open_beside = open_beside,
                           .transfer_page = transfer_page,
                           .transfer_state = transfer_state,
                           .discard_page = discard_page,
                           .check = check,
                           .close = close_split};
    return self;
}

static part *add_part(split *self, section_range sections, bough_error *error) {
    part *added = &self->parts[self->count++];
    if (!cut_open(&added->cut, self->whole, error)) return NULL;
    cut_take(&added->cut, sections);
    return added;
}

static bool add_beside(split *self, backend *host, section_range sections, bough_error *error) {
    part *added = add_part(self, sections, error);
    if (added) added->device = host->open_beside(host, &added->cut.steps, error);
    return added && added->device;
}

/* Sums the parts' sizes into the split back end, or closes it if `ok` is false. */
static backend *finish(split *self, bool ok, bough_error *error) {
    backend *base = &self->base;
    bool scattered = false;
    for (int i = 0; ok && i < self->count; i++) {
        const part *each = &self->parts[i];
        scattered |= i > 0 && each->cut.hidden_states_width > 0;
        base->threads = MAX(base->threads, each->device->threads);
        if (!base->tuner) base->tuner = each->device->tuner;
        base->weight_bytes += each->device->weight_bytes;
        base->page_bytes += has_layers(each) ? each->device->page_bytes : 0;
        base->state_bytes += has_layers(each) ? each->device->state_bytes : 0;
    }
    size_t floats = (size_t)MAX_BATCH_ROWS * (size_t)self->whole->widths[BUFFER_HIDDEN_STATES];
    if (!ok ||
        (scattered && !region_open(&self->hidden_states, floats * sizeof(float), false, error))) {
        close_split(base);
        return NULL;
    }
    base->hidden_states =
        scattered ? (const float *)self->hidden_states.data : self->parts[0].device->hidden_states;
    return base;
}

/* A drafter borrows the model's output head and embedding table. If those are on different devices,
 * the drafter is split too. */
static backend *open_beside(backend *base, const plan *beside, bough_error *error) {
    const split *model = (split *)base;
    backend *head = model->parts[0].device;
    const step *first = beside->steps;
    bool borrows = first->kind == STEP_EMBED && beside->weights[first->embed.table - 1].borrowed;
    if (!borrows || model->table_holder == head) return head->open_beside(head, beside, error);
    split *self = new_split(beside, error);
    if (!self) return NULL;
    self->base.device = head->device;
    bool ok = add_beside(self, head, (section_range){1, cut_sections(beside)}, error) &&
              add_beside(self, model->table_holder, (section_range){0, 1}, error);
    return finish(self, ok, error);
}

static bool add_share(split *self, split_share share, const device_settings *settings,
                      bough_error *error) {
    if (cut_is_tied(self->whole)) share.sections.first = MAX(share.sections.first, 1);
    part *added = add_part(self, share.sections, error);
    if (added) added->device = device_open(share.device, &added->cut.steps, settings, error);
    size_t used = strlen(self->name);
    snprintf(self->name + used, sizeof self->name - used, "%s%s=%d", used ? "," : "",
             share.device->id, split_layers(share.sections));
    return added && added->device;
}

backend *split_open(const plan *whole, const split_share *shares, int count,
                    const device_settings *settings, bough_error *error) {
    if (count == 1) return device_open(shares[0].device, whole, settings, error);
    split *self = new_split(whole, error);
    if (!self) return NULL;
    bool ok = true, tied = cut_is_tied(whole);
    for (int i = 0; ok && i < count; i++) ok = add_share(self, shares[i], settings, error);
    self->table_holder = self->parts[tied ? 0 : self->count - 1].device;
    if (ok && tied) ok = add_beside(self, self->table_holder, (section_range){0, 1}, error);
    return finish(self, ok, error);
}

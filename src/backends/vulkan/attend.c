/* This is flash attention with a fixed split. Attention runs in spans fixed by absolute position. A
 * workgroup takes a tile of queries through one span, and a second kernel merges each query's
 * spans, first to last. If the spans' results would not all fit in memory, the two kernels
 * alternate in rounds. None of this changes a bit of a row's result. */
#include "backends/vulkan/attend.h"

#include <limits.h>

enum {
    SPAN = 256,
    PARTIALS_BYTES = 64 << 20,
    STORE_TILE = 4,
    FEW_ROWS = 8,
    LEAST_GROUPS = 65535, /* workgroups that every device can dispatch */
    ROTATED = 1,
    TWO_WAY = 2,
    WANTS_FLOATS = 4,
};

/* As in shaders/attention.glsl. */
typedef struct {
    gpu_address tables, queries, keys, values, query_norm, key_norm, gates, attended;
    gpu_address operand, turned;
    uint32_t first_chunk, ring_pages, ring_page_bytes;
    int32_t window, first_key;
    uint32_t flags;
    float epsilon, score_scale;
    int32_t round_spans, round, round_at, rows;
} attend_push;

/* An indirect dispatch, and the offset of its workgroups' items. */
typedef struct {
    uint32_t groups[3];
    int32_t items;
} round_entry;

/* ---- Sizes ---- */

static int padded_size(const plan *model) { return ROUND_UP(model->head_size, KV_PADDING); }
static int group_of(const plan *model) { return model->heads / model->kv_heads; }
static int ring_pages(const plan *model) {
    /* A pass stores all its rows before the first of them reads its window. */
    return DIVIDE_UP(model->window + MAX_BATCH_ROWS, PAGE_TOKENS) + 1;
}

static uint64_t page_bytes(const plan *model, int layers) {
    return (uint64_t)layers * (uint64_t)model->kv_heads * PAGE_TOKENS *
           kv_head_bytes(model->kv, padded_size(model));
}

uint64_t attend_page_bytes(const plan *model) { return page_bytes(model, model->kv_layers); }

uint64_t attend_ring_bytes(const plan *model) {
    return page_bytes(model, model->sliding_layers) * (uint64_t)ring_pages(model);
}

static uint64_t batch_bytes(const plan *model, int floats_a_head) {
    return (uint64_t)(MAX_BATCH_ROWS * model->heads) * (uint64_t)floats_a_head * sizeof(float);
}

/* How many spans' results each query of the largest batch has room for. */
static int partial_slots(const plan *model) {
    uint64_t fitting = PARTIALS_BYTES / batch_bytes(model, padded_size(model) + 4);
    return (int)MIN(MAX(fitting, 3), 8);
}

uint64_t attend_scratch_bytes(const plan *model) {
    if (!model->kv_layers && !model->sliding_layers) return 0;
    return batch_bytes(model, padded_size(model) + partial_slots(model) * (padded_size(model) + 4));
}

static int round_spans(const plan *model, const pass_shape *shape) {
    int tiles = shape->rows * DIVIDE_UP(group_of(model), shape->tile);
    return MIN(partial_slots(model) * MAX_BATCH_ROWS / shape->rows - 1, LEAST_GROUPS / tiles);
}

static int rounds_of(const plan *model, const pass_shape *shape, int view) {
    return DIVIDE_UP(shape->spans[view], round_spans(model, shape));
}

/* The offset, in bytes, of a round's entry in the tables. The rounds of both views follow the
 * head. */
static size_t round_offset(const plan *model, const pass_shape *shape, int view, int round) {
    int before = view ? rounds_of(model, shape, 0) : 0;
    return tables_head_bytes(shape->rows) + (size_t)(before + round) * sizeof(round_entry);
}

/* ---- Dividing the work ---- */

/* The widest mask of any step that uses one view. The kernels narrow it to their own step's
 * mask. */
typedef struct {
    bool used, two_way;
    int window;
} view_reach;

/* Spans [from, to). */
typedef struct {
    int from, to;
} span_range;

static view_reach reach_of(const plan *model, int kind, int view) {
    view_reach reach = {.window = view ? model->window : 0};
    for (const step *next = model->steps; next < model->steps + model->step_count; next++) {
        if (next->kind != STEP_ATTEND || next->skipped >> kind & 1 || next->attend.sliding != view)
            continue;
        reach.used = true;
        reach.two_way |= next->attend.two_way;
    }
    return reach;
}

/* The spans that a sequence's rows from `first` to `last` attend to. No row's position is above its
 * slot. */
static span_range spans_of(view_reach reach, const table_row *first, const table_row *last) {
    int lowest = first->position, end = last->slot + 1;
    for (const table_row *row = first; row <= last; row++) lowest = MIN(lowest, row->position);
    if (reach.two_way) end = last->committed + last->end - last->first;
    return (span_range){reach.window ? MAX(lowest + 1 - reach.window, 0) / SPAN : 0,
                        DIVIDE_UP(end, SPAN)};
}

static span_range run_spans(const pass_tables *tables, view_reach reach, int run) {
    const table_row *rows = tables->head.rows, *first = &rows[tables->head.runs[run]];
    return spans_of(reach, first, &rows[first->end - 1]);
}

/* The first span in which the rows of a draft tree have different keys at one position. */
static int first_stray_span(const table_row *rows, int first) {
    int lowest = INT_MAX;
    for (const table_row *row = &rows[first]; row < &rows[rows[first].end]; row++)
        if (row->slot != row->position) lowest = MIN(lowest, row->position);
    return lowest / SPAN;
}

/* Adds the work items of one sequence and span. Once a draft tree's paths have diverged, a tile has
 * the queries of only one row. */
static void add_items(gpu_executor *self, view_reach reach, int tile, int first, int span,
                      bool strays) {
    const table_row *rows = self->tables.head.rows;
    int group = group_of(self->model), end = rows[first].end * group;
    for (int query = first * group, count; query < end; query += count) {
        count = MIN(tile, strays ? group - query % group : end - query);
        span_range seen = spans_of(reach, &rows[query / group], &rows[(query + count - 1) / group]);
        const int32_t item[] = {query << 8 | count, span};
        if (span >= seen.from && span < seen.to) buffer_add(&self->tables.lists, item, sizeof item);
    }
}

static void add_round(gpu_executor *self, const pass_shape *shape, view_reach reach, int view,
                      int round) {
    pass_tables *tables = &self->tables;
    int32_t items = tables_offset(tables);
    int spans = round_spans(self->model, shape);
    for (int run = 0; run < tables->runs; run++) {
        int first = tables->head.runs[run], stray = first_stray_span(tables->head.rows, first);
        span_range seen = run_spans(tables, reach, run);
        int start = seen.from + round * spans;
        for (int span = start; span < MIN(start + spans, seen.to); span++)
            add_items(self, reach, shape->tile, first, span, span >= stray);
    }
    const round_entry entry = {
        {(uint32_t)(tables_offset(tables) - items) / 2, (uint32_t)self->model->kv_heads, 1}, items};
    size_t at = round_offset(self->model, shape, view, round) - tables_head_bytes(shape->rows);
    if (!tables->lists.failed) memcpy(tables->lists.data + at, &entry, sizeof entry);
}

/* A tile's queries, and later its scores, must fit in shared memory with some to spare. */
static int choose_tile(const gpu_executor *self) {
    int group = group_of(self->model), longest = self->tables.longest_run, most = 16;
    uint32_t each = (uint32_t)MAX(padded_size(self->model), SPAN) * sizeof(float);
    while ((uint32_t)(most + 1) * each > gpu_describe(self->device)->about.shared_bytes) most /= 2;
    return MIN(most, longest == 1 ? group : longest * group <= 8 ? 8 : 16);
}

/* The number of spans is rounded up, so that recorded commands stay valid while their sequences
 * grow. */
static int bound_on_spans(const gpu_executor *self, const pass_shape *shape, view_reach reach) {
    int most = 0, each = round_spans(self->model, shape);
    for (int run = 0; run < self->tables.runs; run++) {
        span_range seen = run_spans(&self->tables, reach, run);
        most = MAX(most, seen.to - seen.from);
    }
    return most > each ? ROUND_UP(most, each) : MIN(power_of_two_from(MAX(most, 4)), each);
}

void attend_share_out(gpu_executor *self, pass_shape *shape) {
    INVARIANT(!self->tables.lists.length);
    view_reach reaches[VIEWS];
    for (int view = 0; view < VIEWS; view++)
        reaches[view] = reach_of(self->model, shape->kind, view);
    if (!reaches[0].used && !reaches[1].used) return;
    shape->tile = choose_tile(self);
    shape->stores_at_once = self->tables.longest_run <= MIN(shape->tile, FEW_ROWS);
    for (int view = 0; view < VIEWS; view++) {
        if (reaches[view].used) shape->spans[view] = bound_on_spans(self, shape, reaches[view]);
        for (int round = 0; round < rounds_of(self->model, shape, view); round++)
            buffer_add(&self->tables.lists, &(round_entry){0}, sizeof(round_entry));
    }
    for (int view = 0; view < VIEWS; view++)
        for (int round = 0; round < rounds_of(self->model, shape, view); round++)
            add_round(self, shape, reaches[view], view, round);
}

/* ---- Recording ---- */

static gpu_kernel kernel_of(const plan *model, const char *shader, uint32_t threads, int tile) {
    return (gpu_kernel){shader,
                        {threads, (uint32_t)model->head_size, (uint32_t)model->kv_heads,
                         model->kv.keys, model->kv.values, (uint32_t)group_of(model),
                         (uint32_t)model->rope.dimensions / 2, (uint32_t)tile}};
}

static attend_push push_for(const gpu_executor *self, const frame *pass, const step *current) {
    const plan *model = self->model;
    const attend_step *attend = &current->attend;
    handover next = products_handover(self->weights, current);
    return (attend_push){
        self->rooms[ROOM_TABLES].address,
        pass->buffers[BUFFER_QUERY],
        pass->buffers[BUFFER_KEY],
        pass->buffers[BUFFER_VALUE],
        table_of(self, attend->query_norm),
        table_of(self, attend->key_norm),
        attend->gated ? pass->buffers[BUFFER_ATTEND_GATE] : 0,
        pass->buffers[BUFFER_ATTENDED],
        next.operand,
        self->scratch[SCRATCH_ATTEND].address,
        .first_chunk = (uint32_t)(attend->kv_layer * model->kv_heads),
        .ring_pages = attend->in_ring ? (uint32_t)ring_pages(model) : 0,
        .ring_page_bytes = (uint32_t)page_bytes(model, model->sliding_layers),
        .window = attend->sliding ? model->window : 0,
        .first_key = attend->first_key,
        .flags = (attend->rotated ? ROTATED : 0) | (attend->two_way ? TWO_WAY : 0) |
                 (next.wants_floats ? WANTS_FLOATS : 0),
        .epsilon = model->norm_epsilon,
        .score_scale = model->attention_scale,
        .rows = pass->rows,
    };
}

static void record_store(const plan *model, const frame *pass, const attend_push *push,
                         bool with_queries) {
    int tiles = DIVIDE_UP(pass->rows, STORE_TILE) +
                (with_queries ? DIVIDE_UP(pass->rows * group_of(model), STORE_TILE) : 0);
    gpu_dispatch(pass->commands, &(gpu_launch){kernel_of(model, "store", WORKGROUP, STORE_TILE),
                                               push,
                                               sizeof *push,
                                               {(uint32_t)tiles, (uint32_t)model->kv_heads}});
}

static void record_round(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                         int view, attend_push *push) {
    const plan *model = self->model;
    size_t offset = round_offset(model, shape, view, push->round);
    push->round_at = (int32_t)(offset / sizeof(int32_t));
    uint64_t positions = (uint64_t)MIN(shape->spans[view], push->round_spans) * SPAN;
    gpu_launch spans = {kernel_of(model, "attend", WORKGROUP, shape->tile), push, sizeof *push,
                        .cost = 2 * positions * (uint64_t)pass->rows *
                                (uint64_t)model->widths[BUFFER_QUERY]};
    spans.kernel.constants[8] = (uint32_t)shape->stores_at_once;
    gpu_barrier(pass->commands);
    gpu_dispatch_indirect(pass->commands, &spans, &self->rooms[ROOM_TABLES], offset);
    gpu_barrier(pass->commands);
    uint32_t threads = MIN(ROUND_UP((uint32_t)padded_size(model), subgroup_of(self)), WORKGROUP);
    gpu_dispatch(pass->commands, &(gpu_launch){kernel_of(model, "merge_spans", threads, 1),
                                               push,
                                               sizeof *push,
                                               {(uint32_t)model->heads, (uint32_t)pass->rows}});
}

void attend_record(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                   const step *current) {
    INVARIANT(shape->part == PART_BODY);
    attend_push push = push_for(self, pass, current);
    bool only_stores = current->kind == STEP_STORE;
    if (only_stores || !shape->stores_at_once) record_store(self->model, pass, &push, !only_stores);
    if (only_stores) return;
    int view = current->attend.sliding;
    push.round_spans = round_spans(self->model, shape);
    for (; push.round < rounds_of(self->model, shape, view); push.round++)
        record_round(self, pass, shape, view, &push);
}

static void record_move(const gpu_executor *self, gpu_commands *list, int layers, int ring) {
    const plan *model = self->model;
    if (!layers) return;
    const struct {
        gpu_address tables;
        uint32_t ring_pages, ring_page_bytes;
    } push = {self->rooms[ROOM_TABLES].address, (uint32_t)ring,
              (uint32_t)page_bytes(model, model->sliding_layers)};
    gpu_dispatch(list, &(gpu_launch){kernel_of(model, "move_path", WORKGROUP, 1),
                                     &push,
                                     sizeof push,
                                     {(uint32_t)model->kv_heads, (uint32_t)layers}});
}

void attend_record_commit(const gpu_executor *self, gpu_commands *list) {
    record_move(self, list, self->model->kv_layers, 0);
    record_move(self, list, self->model->sliding_layers, ring_pages(self->model));
}

/* This is flash attention with a fixed split. Attention runs in spans fixed by absolute position. A
 * workgroup takes a tile of queries through one span, and a second kernel merges each query's
 * spans, first to last. If the spans' results would not all fit in memory, the two kernels
 * alternate in rounds. None of this changes a bit of a row's result. */
#include "backends/vulkan/attend.h"

#include "plan/attention.h"

#include <limits.h>

enum {
    SPAN = 256,
    PARTIALS_BYTES = 64 << 20,
    STORE_TILE = 4,
    FEW_ROWS = 8,
    LEAST_GROUPS = 65535, /* workgroups that every device can dispatch */
    MAX_RATIO = 256,      /* query heads for one KV head */
    ROTATED = 1,
    TWO_WAY = 2,
    WANTS_FLOATS = 4,
};

/* By constant_id, as in shaders/kv.glsl and shaders/attention.glsl. */
enum {
    THREADS,
    KEY_SIZE,
    VALUE_SIZE,
    KV_HEADS,
    KEY_TYPE,
    VALUE_TYPE,
    RATIO,
    PAIRS,
    TILE,
    STORES,
    QUERY_WIDTH,
    KEY_WIDTH,
    VALUE_WIDTH,
    ATTENDED_WIDTH
};

/* As in shaders/attention.glsl. */
typedef struct {
    gpu_address tables, queries, keys, values, query_norm, key_norm, gates, attended;
    gpu_address operand, turned;
    uint32_t layer_at, ring_pages;
    int32_t rotation_at, window, first_key;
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

static int padded_key(const kv_group *group) { return ROUND_UP(group->key_size, KV_PADDING); }
static int padded_value(const kv_group *group) { return ROUND_UP(group->value_size, KV_PADDING); }

bool attend_check(const plan *model, bough_error *error) {
    for (const kv_group *group = model->groups; group < model->groups + model->group_count; group++)
        if (kv_group_ratio(group) > MAX_RATIO)
            return FAIL(error, BOUGH_UNSUPPORTED, "at most %d heads can share a KV head, not %d",
                        MAX_RATIO, kv_group_ratio(group));
    return true;
}

/* What one of the group's layers takes in a page, or if it has a ring, in a state. */
static uint64_t layer_bytes(const plan *model, const kv_group *group) {
    uint64_t head = kv_key_bytes(model->kv.keys, padded_key(group)) +
                    kv_value_bytes(model->kv.values, group->value_size);
    return head * PAGE_TOKENS * (uint64_t)group->kv_heads *
           (uint64_t)MAX(kv_group_ring_pages(group), 1);
}

/* What the first `count` groups take in a state's rings, or else in a page. */
static uint64_t groups_bytes(const plan *model, int count, bool in_ring) {
    uint64_t bytes = 0;
    for (const kv_group *group = model->groups; group < model->groups + count; group++)
        if (group->in_ring == in_ring) bytes += (uint64_t)group->layers * layer_bytes(model, group);
    return bytes;
}

uint64_t attend_page_bytes(const plan *model) {
    return groups_bytes(model, model->group_count, false);
}

uint64_t attend_ring_bytes(const plan *model) {
    return groups_bytes(model, model->group_count, true);
}

/* Where a layer starts in a page or a state, in the unit of shaders/kv.glsl. */
static uint32_t layer_at(const plan *model, int index, int layer) {
    const kv_group *group = &model->groups[index];
    uint64_t bytes =
        groups_bytes(model, index, group->in_ring) + (uint64_t)layer * layer_bytes(model, group);
    return (uint32_t)(bytes / (PAGE_TOKENS * sizeof(uint32_t)));
}

static uint64_t batch_bytes(const kv_group *group, int floats_a_head) {
    return (uint64_t)(MAX_BATCH_ROWS * group->heads) * (uint64_t)floats_a_head * sizeof(float);
}

static int partial_floats(const kv_group *group) { return padded_value(group) + 4; }

/* How many spans' results each query of the largest batch has room for. */
static int partial_slots(const kv_group *group) {
    uint64_t fitting = PARTIALS_BYTES / batch_bytes(group, partial_floats(group));
    return (int)MIN(MAX(fitting, 3), 8);
}

/* The groups take turns in the same scratch. */
uint64_t attend_scratch_bytes(const plan *model) {
    uint64_t most = 0;
    for (const kv_group *group = model->groups; group < model->groups + model->group_count;
         group++) {
        int floats = padded_key(group) + partial_slots(group) * partial_floats(group);
        if (group->layers) most = MAX(most, batch_bytes(group, floats));
    }
    return most;
}

/* In these functions, `index` is that of a KV group. */

static int round_spans(const plan *model, const pass_shape *shape, int index) {
    const kv_group *group = &model->groups[index];
    int tiles = shape->rows * DIVIDE_UP(kv_group_ratio(group), shape->groups[index].tile);
    return MIN(partial_slots(group) * MAX_BATCH_ROWS / shape->rows - 1, LEAST_GROUPS / tiles);
}

static int rounds_of(const plan *model, const pass_shape *shape, int index) {
    int spans = shape->groups[index].spans;
    return spans ? DIVIDE_UP(spans, round_spans(model, shape, index)) : 0;
}

/* The offset, in bytes, of a round's entry in the tables. The rounds of all groups follow the
 * head. */
static size_t round_offset(const plan *model, const pass_shape *shape, int index, int round) {
    for (int earlier = 0; earlier < index; earlier++) round += rounds_of(model, shape, earlier);
    return tables_head_bytes(shape->rows) + (size_t)round * sizeof(round_entry);
}

/* ---- Dividing the work ---- */

/* The widest mask of any of a group's steps. The kernels narrow it to their own step's mask. */
typedef struct {
    bool used, two_way;
    int window, ratio;
} group_reach;

/* Spans [from, to). */
typedef struct {
    int from, to;
} span_range;

static group_reach reach_of(const plan *model, int kind, int index) {
    const kv_group *group = &model->groups[index];
    group_reach reach = {.window = group->window, .ratio = kv_group_ratio(group)};
    for (const step *next = model->steps; next < model->steps + model->step_count; next++) {
        if (next->kind != STEP_ATTEND || next->skipped >> kind & 1 || next->attend.group != index)
            continue;
        reach.used = true;
        reach.two_way |= next->attend.two_way;
    }
    return reach;
}

/* The spans that a sequence's rows from `first` to `last` attend to. No row's position is above its
 * slot. */
static span_range spans_of(group_reach reach, const table_row *first, const table_row *last) {
    int lowest = first->position, end = last->slot + 1;
    for (const table_row *row = first; row <= last; row++) lowest = MIN(lowest, row->position);
    if (reach.two_way) end = last->committed + last->end - last->first;
    return (span_range){reach.window ? MAX(lowest + 1 - reach.window, 0) / SPAN : 0,
                        DIVIDE_UP(end, SPAN)};
}

static span_range run_spans(const pass_tables *tables, group_reach reach, int run) {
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
static void add_items(gpu_executor *self, group_reach reach, int tile, int first, int span,
                      bool strays) {
    const table_row *rows = self->tables.head.rows;
    int ratio = reach.ratio, end = rows[first].end * ratio;
    for (int query = first * ratio, count; query < end; query += count) {
        count = MIN(tile, strays ? ratio - query % ratio : end - query);
        span_range seen = spans_of(reach, &rows[query / ratio], &rows[(query + count - 1) / ratio]);
        const int32_t item[] = {query << 8 | count, span};
        if (span >= seen.from && span < seen.to) buffer_add(&self->tables.lists, item, sizeof item);
    }
}

static void add_round(gpu_executor *self, const pass_shape *shape, group_reach reach, int index,
                      int round) {
    pass_tables *tables = &self->tables;
    int32_t items = tables_offset(tables);
    int spans = round_spans(self->model, shape, index);
    for (int run = 0; run < tables->runs; run++) {
        int first = tables->head.runs[run], stray = first_stray_span(tables->head.rows, first);
        span_range seen = run_spans(tables, reach, run);
        int start = seen.from + round * spans;
        for (int span = start; span < MIN(start + spans, seen.to); span++)
            add_items(self, reach, shape->groups[index].tile, first, span, span >= stray);
    }
    uint32_t count = (uint32_t)(tables_offset(tables) - items) / 2;
    const round_entry entry = {{count, (uint32_t)self->model->groups[index].kv_heads, 1}, items};
    size_t at = round_offset(self->model, shape, index, round) - tables_head_bytes(shape->rows);
    if (!tables->lists.failed) memcpy(tables->lists.data + at, &entry, sizeof entry);
}

/* A tile's heads, and later its scores, must fit in shared memory with some to spare. */
static int choose_tile(const gpu_executor *self, const kv_group *group) {
    int ratio = kv_group_ratio(group), longest = self->tables.longest_run, most = 16;
    int floats = MAX(MAX(padded_key(group), padded_value(group)), SPAN);
    uint32_t each = (uint32_t)floats * sizeof(float);
    while ((uint32_t)(most + 1) * each > gpu_describe(self->device)->about.shared_bytes) most /= 2;
    return MIN(most, longest == 1 ? ratio : longest * ratio <= 8 ? 8 : 16);
}

/* The number of spans is rounded up, so that recorded commands stay valid while their sequences
 * grow. A round takes `each` of them. */
static int bound_on_spans(const gpu_executor *self, group_reach reach, int each) {
    int most = 0;
    for (int run = 0; run < self->tables.runs; run++) {
        span_range seen = run_spans(&self->tables, reach, run);
        most = MAX(most, seen.to - seen.from);
    }
    return most > each ? ROUND_UP(most, each) : MIN(power_of_two_from(MAX(most, 4)), each);
}

void attend_share_out(gpu_executor *self, pass_shape *shape) {
    INVARIANT(!self->tables.lists.length);
    const plan *model = self->model;
    group_reach reaches[MAX_KV_GROUPS] = {0};
    for (int index = 0; index < model->group_count; index++) {
        reaches[index] = reach_of(model, shape->kind, index);
        if (!reaches[index].used) continue;
        group_shape *own = &shape->groups[index];
        own->tile = choose_tile(self, &model->groups[index]);
        own->stores_at_once = self->tables.longest_run <= MIN(own->tile, FEW_ROWS);
        own->spans = bound_on_spans(self, reaches[index], round_spans(model, shape, index));
        for (int round = 0; round < rounds_of(model, shape, index); round++)
            buffer_add(&self->tables.lists, &(round_entry){0}, sizeof(round_entry));
    }
    for (int index = 0; index < model->group_count; index++)
        for (int round = 0; round < rounds_of(model, shape, index); round++)
            add_round(self, shape, reaches[index], index, round);
}

/* ---- Recording ---- */

/* A group without RoPE skips the rotation by a flag. It takes its count of pairs from a group with
 * keys of the same size, so that the two can share their pipelines. */
static int compiled_pairs(const plan *model, const kv_group *group) {
    const kv_group *like = group;
    for (int i = 0; !like->rope && i < model->group_count; i++)
        if (model->groups[i].key_size == group->key_size) like = &model->groups[i];
    return plan_rotated_pairs(model, like);
}

static gpu_kernel kernel_of(const plan *model, const kv_group *group, const char *shader,
                            uint32_t threads, int tile) {
    const int *widths = model->widths;
    return (gpu_kernel){shader,
                        {[THREADS] = threads,
                         [KEY_SIZE] = (uint32_t)group->key_size,
                         [VALUE_SIZE] = (uint32_t)group->value_size,
                         [KV_HEADS] = (uint32_t)group->kv_heads,
                         [KEY_TYPE] = model->kv.keys,
                         [VALUE_TYPE] = model->kv.values,
                         [RATIO] = (uint32_t)kv_group_ratio(group),
                         [PAIRS] = (uint32_t)compiled_pairs(model, group),
                         [TILE] = (uint32_t)tile,
                         [QUERY_WIDTH] = (uint32_t)widths[BUFFER_QUERY],
                         [KEY_WIDTH] = (uint32_t)widths[BUFFER_KEY],
                         [VALUE_WIDTH] = (uint32_t)widths[BUFFER_VALUE],
                         [ATTENDED_WIDTH] = (uint32_t)widths[BUFFER_ATTENDED]}};
}

static attend_push push_for(const gpu_executor *self, const frame *pass, const step *current) {
    const plan *model = self->model;
    const attend_step *attend = &current->attend;
    const kv_group *group = &model->groups[attend->group];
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
        .layer_at = layer_at(model, attend->group, attend->kv_layer),
        .ring_pages = (uint32_t)kv_group_ring_pages(group),
        .rotation_at = plan_rotation_offset(model, group->rope),
        .window = group->window,
        .first_key = attend->first_key,
        .flags = (group->rope ? ROTATED : 0) | (attend->two_way ? TWO_WAY : 0) |
                 (next.wants_floats ? WANTS_FLOATS : 0),
        .epsilon = model->norm_epsilon,
        .score_scale = group->scale,
        .rows = pass->rows,
    };
}

static void record_store(const plan *model, const kv_group *group, const frame *pass,
                         const attend_push *push, bool with_queries) {
    int tiles = DIVIDE_UP(pass->rows, STORE_TILE) +
                (with_queries ? DIVIDE_UP(pass->rows * kv_group_ratio(group), STORE_TILE) : 0);
    gpu_dispatch(pass->commands,
                 &(gpu_launch){kernel_of(model, group, "store", WORKGROUP, STORE_TILE),
                               push,
                               sizeof *push,
                               {(uint32_t)tiles, (uint32_t)group->kv_heads}});
}

static void record_round(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                         int index, attend_push *push) {
    const plan *model = self->model;
    const kv_group *group = &model->groups[index];
    const group_shape *own = &shape->groups[index];
    size_t offset = round_offset(model, shape, index, push->round);
    push->round_at = (int32_t)(offset / sizeof(int32_t));
    uint64_t positions = (uint64_t)MIN(own->spans, push->round_spans) * SPAN;
    gpu_launch spans = {kernel_of(model, group, "attend", WORKGROUP, own->tile), push, sizeof *push,
                        .cost = positions * (uint64_t)(pass->rows * group->heads) *
                                (uint64_t)(group->key_size + group->value_size)};
    spans.kernel.constants[STORES] = (uint32_t)own->stores_at_once;
    gpu_barrier(pass->commands);
    gpu_dispatch_indirect(pass->commands, &spans, &self->rooms[ROOM_TABLES], offset);
    gpu_barrier(pass->commands);
    uint32_t threads = MIN(ROUND_UP((uint32_t)padded_value(group), subgroup_of(self)), WORKGROUP);
    gpu_dispatch(pass->commands, &(gpu_launch){kernel_of(model, group, "merge_spans", threads, 1),
                                               push,
                                               sizeof *push,
                                               {(uint32_t)group->heads, (uint32_t)pass->rows}});
}

void attend_record(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                   const step *current) {
    INVARIANT(shape->part == PART_BODY);
    const plan *model = self->model;
    int index = current->attend.group;
    attend_push push = push_for(self, pass, current);
    bool only_stores = current->kind == STEP_STORE;
    if (only_stores || !shape->groups[index].stores_at_once)
        record_store(model, &model->groups[index], pass, &push, !only_stores);
    if (only_stores) return;
    push.round_spans = round_spans(model, shape, index);
    for (; push.round < rounds_of(model, shape, index); push.round++)
        record_round(self, pass, shape, index, &push);
}

void attend_record_commit(const gpu_executor *self, gpu_commands *list) {
    const plan *model = self->model;
    for (int index = 0; index < model->group_count; index++) {
        const kv_group *group = &model->groups[index];
        if (!group->layers) continue;
        const struct {
            gpu_address tables;
            uint32_t layer_at, ring_pages;
        } push = {self->rooms[ROOM_TABLES].address, layer_at(model, index, 0),
                  (uint32_t)kv_group_ring_pages(group)};
        gpu_dispatch(list, &(gpu_launch){kernel_of(model, group, "move_path", WORKGROUP, 1),
                                         &push,
                                         sizeof push,
                                         {(uint32_t)group->kv_heads, (uint32_t)group->layers}});
    }
}

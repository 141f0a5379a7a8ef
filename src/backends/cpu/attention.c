/* This is flash attention with a fixed split. Attention runs in spans fixed by absolute position.
 * Each span gets its own softmax, and a query's spans are merged first to last. Which queries share
 * a tile, and whether the spans go to one worker or many, therefore changes no bit. */
#include "backends/cpu/attention.h"

#include "backends/cpu/norm.h"
#include "backends/cpu/span.h"

#include <limits.h>
#include <string.h>

enum {
    TASKS_PER_WORKER = 4, /* with fewer tiles than this per worker, split them by span */
};

/* Queries [first, first + count) of the batch; see span_queries. */
typedef struct {
    int first, count;
    key_range seen;
    int spans_before; /* the number of spans in all earlier tiles */
} query_tile;

/* One worker's scratch. */
typedef struct {
    span_queries *queries;
    int open_tile; /* the tile in `queries`, numbered across all KV heads; or -1 */
    span_scratch *scratch;
    span_result *result;
    span_result *merged; /* the merged result of the spans so far */
} workspace;

struct attention_state {
    query_tile *tiles;
    int tile_count, span_count;
    workspace *spaces;
    uint8_t *split_results; /* [KV head][span of any tile] */
    region memory;
};

typedef struct {
    const executor *cpu;
    const attend_step *attend;
    const kv_pool *kv;
    int ratio;
    size_t result_bytes;
} layer_job;

static int first_span(key_range keys) { return keys.from / SPAN; }
static int end_span(key_range keys) { return MAX(keys.to - 1, 0) / SPAN + 1; }

/* The positions that a row attends to, under the causal mask and any sliding window. */
static key_range keys_of(const executor *cpu, const attend_step *attend, int row) {
    int position = cpu->places[row].position, window = cpu->model->groups[attend->group].window;
    int end = attend->two_way ? cpu->places[row].end : position + 1;
    if (!window) return (key_range){attend->first_key, end};
    return (key_range){MAX(position + 1 - window, attend->first_key), MIN(end, position + window)};
}

/* A query's head in a buffer whose heads are `size` long. */
static float *query_head(const span_queries *tile, buffer_id id, int size, int query) {
    int head = tile->head * tile->ratio + (tile->first + query) % tile->ratio;
    return buffer_row(tile->cpu, id, (tile->first + query) / tile->ratio) + head * size;
}

static void add_query(span_queries *tile, int query) {
    const executor *cpu = tile->cpu;
    int row = (tile->first + query) / tile->ratio, size = tile->kv->keys.size;
    tile->keys[query] = keys_of(cpu, tile->attend, row);
    tile->detour = MIN(tile->detour, cpu->places[row].detour);
    const float *head = query_head(tile, BUFFER_QUERY, size, query);
    if (tile->kv->keys.type == KV_F16)
        memcpy(tile->floats + query * size, head, (size_t)size * sizeof *head);
    else
        kv_quantise(&tile->kv->keys, cpu->kernels, head, &tile->bytes[query]);
}

/* Loads a tile's queries into the worker's scratch. A worker's tasks are mostly consecutive, so
 * they are often there already. */
static const workspace *open_tile(const layer_job *layer, int index, int worker) {
    const executor *cpu = layer->cpu;
    const attention_state *state = cpu->attention;
    workspace *space = &state->spaces[worker];
    if (space->open_tile == index) return space;
    space->open_tile = index;
    const query_tile *tile = &state->tiles[index % state->tile_count];
    span_queries *out = space->queries;
    out->cpu = cpu;
    out->attend = layer->attend;
    out->kv = layer->kv;
    out->sequence = row_sequence(cpu, tile->first / layer->ratio);
    out->head = index / state->tile_count;
    out->ratio = layer->ratio;
    out->first = tile->first;
    out->count = tile->count;
    out->seen = tile->seen;
    out->detour = INT_MAX;
    for (int q = 0; q < tile->count; q++) add_query(out, q);
    return space;
}

static void finish_query(const span_queries *tile, int query, float *mixed, float sum) {
    const kv_side *values = &tile->kv->values;
    int size = values->size;
    if (values->type != KV_F16) tile->cpu->kernels->attention->hadamard(mixed, values->padded);
    float *out = query_head(tile, BUFFER_ATTENDED, size, query);
    for (int d = 0; d < size; d++) out[d] = mixed[d] / sum;
    if (!tile->attend->gated) return;
    const float *gate = query_head(tile, BUFFER_ATTEND_GATE, size, query);
    for (int d = 0; d < size; d++) out[d] *= sigmoid(gate[d]);
}

/* Merges a span into each query's online softmax, and writes the query's output after its last
 * span. */
static void merge_span(const workspace *space, int span, const span_result *result) {
    const span_queries *tile = space->queries;
    int size = tile->kv->values.padded;
    for (int q = 0; q < tile->count; q++) {
        if (!span_is_seen(tile->keys[q], span)) continue;
        softmax_totals *running = &space->merged->totals[q];
        float *total = space->merged->mixed + q * size;
        const float *mixed = result->mixed + q * size;
        if (span == first_span(tile->keys[q])) {
            *running = result->totals[q];
            memcpy(total, mixed, (size_t)size * sizeof *total);
        } else {
            tile->cpu->kernels->attention->merge(running, total, result->totals[q], mixed, size);
        }
        if (span + 1 == end_span(tile->keys[q])) finish_query(tile, q, total, running->sum);
    }
}

static void whole_tile(void *context, int index, int worker) {
    const workspace *space = open_tile(context, index, worker);
    key_range seen = space->queries->seen;
    for (int span = first_span(seen); span < end_span(seen); span++) {
        span_attend(space->queries, span, space->scratch, space->result);
        merge_span(space, span, space->result);
    }
}

static span_result *split_result(const layer_job *layer, int index) {
    uint8_t *results = layer->cpu->attention->split_results;
    return (span_result *)(results + (size_t)index * layer->result_bytes);
}

static void one_span(void *context, int index, int worker) {
    const layer_job *layer = context;
    const attention_state *state = layer->cpu->attention;
    int place = index % state->span_count, tile = state->tile_count - 1;
    while (state->tiles[tile].spans_before > place) tile--;
    const workspace *space =
        open_tile(layer, index / state->span_count * state->tile_count + tile, worker);
    int span = first_span(space->queries->seen) + place - state->tiles[tile].spans_before;
    span_attend(space->queries, span, space->scratch, split_result(layer, index));
}

static void merge_tile(void *context, int index, int worker) {
    const layer_job *layer = context;
    const attention_state *state = layer->cpu->attention;
    const workspace *space = open_tile(layer, index, worker);
    const query_tile *tile = &state->tiles[index % state->tile_count];
    int next = space->queries->head * state->span_count + tile->spans_before;
    for (int span = first_span(tile->seen); span < end_span(tile->seen); span++)
        merge_span(space, span, split_result(layer, next++));
}

static void add_tile(const layer_job *layer, int first, int count) {
    attention_state *state = layer->cpu->attention;
    key_range seen = {INT_MAX, 0};
    for (int row = first / layer->ratio; row <= (first + count - 1) / layer->ratio; row++) {
        key_range keys = keys_of(layer->cpu, layer->attend, row);
        seen = (key_range){MIN(seen.from, keys.from), MAX(seen.to, keys.to)};
    }
    state->tiles[state->tile_count++] = (query_tile){first, count, seen, state->span_count};
    state->span_count += end_span(seen) - first_span(seen);
}

static size_t result_bytes(const kv_pool *kv) {
    return sizeof(span_result) + TILE_ROWS * (size_t)kv->values.padded * sizeof(float);
}

void attention_run(executor *cpu, const attend_step *attend) {
    attention_state *state = cpu->attention;
    const kv_pool *kv = &cpu->kv.groups[attend->group];
    int ratio = kv_group_ratio(&cpu->model->groups[attend->group]);
    layer_job job = {cpu, attend, kv, ratio, result_bytes(kv)};
    state->tile_count = state->span_count = 0;
    for (const row_run *run = cpu->runs; run < cpu->runs + cpu->run_count; run++)
        for (int query = run->first * ratio; query < run->end * ratio; query += TILE_ROWS)
            add_tile(&job, query, MIN(TILE_ROWS, run->end * ratio - query));
    for (int i = 0; i < cpu->base.threads; i++) state->spaces[i].open_tile = -1;

    int tiles = state->tile_count * kv->heads;
    size_t spans = (size_t)state->span_count * (size_t)kv->heads;
    if (tiles >= TASKS_PER_WORKER * cpu->base.threads || state->span_count == state->tile_count ||
        spans * job.result_bytes > ATTENTION_SPLIT_BYTES) {
        pool_run(cpu->workers, tiles, whole_tile, &job);
        return;
    }
    pool_run(cpu->workers, (int)spans, one_span, &job);
    pool_run(cpu->workers, tiles, merge_tile, &job);
}

static void *take(uint8_t **next, size_t bytes) {
    *next += bytes;
    return *next - bytes;
}

/* The groups take turns in the same scratch, so each part has the most that any of them needs. */
attention_state *attention_open(const executor *cpu, bough_error *error) {
    attention_state *state = NEW(attention_state, error);
    if (!state) return NULL;
    int ratio = 0;
    size_t chunk_bytes = 0, each_result = 0, threads = (size_t)cpu->base.threads;
    for (int i = 0; i < cpu->model->group_count; i++) {
        ratio = MAX(ratio, kv_group_ratio(&cpu->model->groups[i]));
        chunk_bytes = MAX(chunk_bytes, cpu->kv.groups[i].chunk_bytes);
        each_result = MAX(each_result, result_bytes(&cpu->kv.groups[i]));
    }
    size_t query_bytes = ROUND_UP(sizeof(span_queries), LINE);
    size_t scratch_bytes = sizeof(span_scratch) + chunk_bytes;
    size_t space_bytes = query_bytes + scratch_bytes + 2 * each_result;
    state->tiles = NEW_ARRAY(query_tile, MAX_BATCH_ROWS * DIVIDE_UP(ratio, TILE_ROWS), error);
    state->spaces = NEW_ARRAY(workspace, threads, error);
    if (!state->tiles || !state->spaces ||
        !region_open(&state->memory, threads * space_bytes + ATTENTION_SPLIT_BYTES, false, error)) {
        attention_close(state);
        return NULL;
    }
    uint8_t *next = state->memory.data;
    for (workspace *space = state->spaces; space < state->spaces + threads; space++) {
        space->queries = take(&next, query_bytes);
        space->scratch = take(&next, scratch_bytes);
        space->result = take(&next, each_result);
        space->merged = take(&next, each_result);
    }
    state->split_results = next;
    return state;
}

void attention_close(attention_state *state) {
    if (!state) return;
    region_close(&state->memory);
    free(state->spaces);
    free(state->tiles);
    free(state);
}

/* This is flash attention with a fixed split. Attention runs in spans fixed by absolute position.
 * Each span gets its own softmax, and a query's spans are merged first to last. Which queries share
 * a tile, and whether the spans go to one worker or many, therefore changes no bit.
 *
 * A task is a whole tile if there are enough of those. Otherwise it is one span of a tile, and a
 * second loop merges the results. When they outgrow their memory, the two loops take turns, in
 * waves that each cover the next few spans of every tile. */
#include "backends/cpu/attention.h"

#include "backends/cpu/norm.h"
#include "backends/cpu/span.h"

#include <limits.h>
#include <string.h>

enum {
    SPANS_AHEAD = 2, /* how far a merge prefetches */
    FEW_QUERIES = 4, /* the results of more are long enough for the hardware prefetcher */
};

/* Queries [first, first + count) of the batch; see span_queries. */
typedef struct {
    int first, count;
    key_range seen;
    int spans_before; /* the number of the wave's spans in all earlier tiles */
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
    int tile_count;
    workspace *spaces;
    /* What each tile carries from one wave to the next, as [KV head][tile], and then the wave's
     * results, as [KV head][span of any tile]. */
    uint8_t *split_results;
    region memory;
};

typedef struct {
    const executor *cpu;
    const attend_step *attend;
    const kv_pool *kv;
    int ratio;
    int widest, longest; /* the most queries, and the most spans, in a tile */
    int spans_left;      /* in one KV head's tiles */
    size_t result_bytes;
    int parts; /* the tasks that share the merging of a tile's queries */
    struct {
        int done, reach; /* it skips the first `done` spans of each tile, and takes up to `reach` */
        int spans;       /* in one KV head's tiles */
    } wave;
} layer_job;

/* Queries, or spans, from `first` to before `end`. */
typedef struct {
    int first, end;
} interval;

static int first_span(key_range keys) { return keys.from / SPAN; }
static int end_span(key_range keys) { return MAX(keys.to - 1, 0) / SPAN + 1; }

static int span_count(key_range keys) { return end_span(keys) - first_span(keys); }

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

/* Describes a tile in the worker's scratch, without its queries' values. */
static const workspace *describe_tile(const layer_job *layer, int index, int worker) {
    const executor *cpu = layer->cpu;
    const attention_state *state = cpu->attention;
    const query_tile *tile = &state->tiles[index % state->tile_count];
    workspace *space = &state->spaces[worker];
    space->open_tile = -1;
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
    for (int q = 0; q < tile->count; q++) {
        int row = (tile->first + q) / layer->ratio;
        out->keys[q] = keys_of(cpu, layer->attend, row);
        out->detour = MIN(out->detour, cpu->places[row].detour);
    }
    return space;
}

static void load_query(span_queries *tile, int query) {
    int size = tile->kv->keys.size;
    const float *head = query_head(tile, BUFFER_QUERY, size, query);
    if (tile->kv->keys.type == KV_F16)
        memcpy(tile->floats + query * size, head, (size_t)size * sizeof *head);
    else
        kv_quantise(&tile->kv->keys, tile->cpu->kernels, head, &tile->bytes[query]);
}

/* Loads a tile's queries into the worker's scratch. A worker's tasks are mostly consecutive, so
 * they are often there already. */
static const workspace *open_tile(const layer_job *layer, int index, int worker) {
    workspace *space = &layer->cpu->attention->spaces[worker];
    if (space->open_tile == index) return space;
    describe_tile(layer, index, worker);
    for (int q = 0; q < space->queries->count; q++) load_query(space->queries, q);
    space->open_tile = index;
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
static void merge_span(const workspace *space, interval queries, int span,
                       const span_result *result) {
    const span_queries *tile = space->queries;
    int size = tile->kv->values.padded;
    for (int q = queries.first; q < queries.end; q++) {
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
        merge_span(space, (interval){0, space->queries->count}, span, space->result);
    }
}

/* ---- Splitting by span ---- */

static span_result *carried_result(const layer_job *layer, int tile) {
    uint8_t *results = layer->cpu->attention->split_results;
    return (span_result *)(results + (size_t)tile * layer->result_bytes);
}

static span_result *wave_result(const layer_job *layer, int index) {
    return carried_result(layer, layer->cpu->attention->tile_count * layer->kv->heads + index);
}

/* Empty if earlier waves have finished the tile. */
static interval wave_spans(const layer_job *layer, key_range seen) {
    int first = MIN(first_span(seen) + layer->wave.done, end_span(seen));
    return (interval){first, MIN(first + layer->wave.reach, end_span(seen))};
}

static void one_span(void *context, int index, int worker) {
    const layer_job *layer = context;
    const attention_state *state = layer->cpu->attention;
    int place = index % layer->wave.spans, tile = state->tile_count - 1;
    while (state->tiles[tile].spans_before > place) tile--;
    const workspace *space =
        open_tile(layer, index / layer->wave.spans * state->tile_count + tile, worker);
    int span =
        wave_spans(layer, space->queries->seen).first + place - state->tiles[tile].spans_before;
    span_attend(space->queries, span, space->scratch, wave_result(layer, index));
}

static void copy_queries(span_result *to, const span_result *from, interval queries, int size) {
    size_t count = (size_t)(queries.end - queries.first);
    memcpy(to->totals + queries.first, from->totals + queries.first, count * sizeof *to->totals);
    memcpy(to->mixed + queries.first * size, from->mixed + queries.first * size,
           count * (size_t)size * sizeof(float));
}

static void prefetch_queries(const span_result *result, interval queries, int size) {
    if (queries.end - queries.first > FEW_QUERIES) return;
    __builtin_prefetch(result->totals + queries.first);
    for (int at = queries.first * size; at < queries.end * size; at += 16)
        __builtin_prefetch(result->mixed + at);
}

/* Merges the wave's spans for one part of a tile's queries. */
static void merge_part(void *context, int index, int worker) {
    const layer_job *layer = context;
    const attention_state *state = layer->cpu->attention;
    int number = index / layer->parts, part = index % layer->parts, size = layer->kv->values.padded;
    const query_tile *tile = &state->tiles[number % state->tile_count];
    interval spans = wave_spans(layer, tile->seen);
    interval queries = {tile->count * part / layer->parts, tile->count * (part + 1) / layer->parts};
    if (spans.first == spans.end || queries.first == queries.end) return;
    const workspace *space = describe_tile(layer, number, worker);
    span_result *carried = carried_result(layer, number);
    if (layer->wave.done) copy_queries(space->merged, carried, queries, size);
    int next = space->queries->head * layer->wave.spans + tile->spans_before;
    for (int span = spans.first; span < spans.end; span++, next++) {
        if (layer->parts > 1 && span + SPANS_AHEAD < spans.end)
            prefetch_queries(wave_result(layer, next + SPANS_AHEAD), queries, size);
        merge_span(space, queries, span, wave_result(layer, next));
    }
    if (spans.end < end_span(tile->seen)) copy_queries(carried, space->merged, queries, size);
}

/* Chooses the next wave, of at most `room` spans for each KV head. Waves are of nearly equal size,
 * so that the last one has enough tasks too. */
static void plan_wave(layer_job *layer, int room) {
    attention_state *state = layer->cpu->attention;
    query_tile *end = state->tiles + state->tile_count;
    layer->wave.done += layer->wave.reach;
    int unfinished = 0, left = layer->longest - layer->wave.done;
    for (const query_tile *tile = state->tiles; tile < end; tile++)
        unfinished += span_count(tile->seen) > layer->wave.done;
    INVARIANT(unfinished > 0 && unfinished <= room);
    int waves = layer->spans_left <= room ? 1 : DIVIDE_UP(left, room / unfinished);
    layer->wave.reach = DIVIDE_UP(left, waves);
    layer->wave.spans = 0;
    for (query_tile *tile = state->tiles; tile < end; tile++) {
        interval spans = wave_spans(layer, tile->seen);
        tile->spans_before = layer->wave.spans;
        layer->wave.spans += spans.end - spans.first;
    }
    layer->spans_left -= layer->wave.spans;
}

/* ---- Dividing the work ---- */

static void add_tile(layer_job *layer, int first, int count) {
    attention_state *state = layer->cpu->attention;
    key_range seen = {INT_MAX, 0};
    for (int row = first / layer->ratio; row <= (first + count - 1) / layer->ratio; row++) {
        key_range keys = keys_of(layer->cpu, layer->attend, row);
        seen = (key_range){MIN(seen.from, keys.from), MAX(seen.to, keys.to)};
    }
    state->tiles[state->tile_count++] = (query_tile){first, count, seen};
    layer->spans_left += span_count(seen);
    layer->longest = MAX(layer->longest, span_count(seen));
    layer->widest = MAX(layer->widest, count);
}

/* Cuts each sequence's queries into tiles of at most `width`. */
static void cut_tiles(layer_job *layer, int width) {
    const executor *cpu = layer->cpu;
    cpu->attention->tile_count = layer->spans_left = layer->longest = layer->widest = 0;
    for (const row_run *run = cpu->runs; run < cpu->runs + cpu->run_count; run++)
        for (int query = run->first * layer->ratio; query < run->end * layer->ratio; query += width)
            add_tile(layer, query, MIN(width, run->end * layer->ratio - query));
}

static int64_t all_spans(const layer_job *layer) {
    return (int64_t)layer->spans_left * layer->kv->heads;
}

static size_t result_bytes(const kv_pool *kv, int queries) {
    return sizeof(span_result) + (size_t)queries * (size_t)kv->values.padded * sizeof(float);
}

/* Whether whole tiles keep the workers busy. If each worker can take whole KV heads, they do, and
 * spans only make up for a slow core, which is not worth several waves. */
static bool tiles_suffice(const layer_job *layer, int tiles) {
    const executor *cpu = layer->cpu;
    int threads = cpu->base.threads, enough = TASKS_PER_WORKER * threads;
    if (threads == 1 || layer->longest <= 1) return true;
    if (layer->kv->heads % threads != 0)
        return all_spans(layer) >= (int64_t)enough * layer->longest;
    return tiles >= enough ||
           (size_t)all_spans(layer) * result_bytes(layer->kv, TILE_ROWS) > cpu->split_bytes;
}

void attention_run(executor *cpu, const attend_step *attend) {
    attention_state *state = cpu->attention;
    const kv_pool *kv = &cpu->kv.groups[attend->group];
    int threads = cpu->base.threads;
    layer_job job = {cpu, attend, kv, kv_group_ratio(&cpu->model->groups[attend->group])};
    cut_tiles(&job, TILE_ROWS);
    /* A short context has few spans, but narrower tiles give each thread one. */
    while (has_many_threads(cpu) && job.widest > 1 && 2 * all_spans(&job) <= threads)
        cut_tiles(&job, DIVIDE_UP(job.widest, 2));
    for (int i = 0; i < threads; i++) state->spaces[i].open_tile = -1;

    int tiles = state->tile_count * kv->heads;
    job.result_bytes = result_bytes(kv, job.widest);
    int room = (int)(cpu->split_bytes / job.result_bytes) / kv->heads - state->tile_count;
    if (room < state->tile_count || tiles_suffice(&job, tiles)) {
        pool_run(cpu->workers, tiles, whole_tile, &job);
        return;
    }
    /* Tiles differ in width, so their parts are uneven, and more are needed. */
    job.parts = has_many_threads(cpu)
                    ? MIN(DIVIDE_UP(2 * TASKS_PER_WORKER * threads, tiles), job.widest)
                    : 1;
    while (job.wave.done + job.wave.reach < job.longest) {
        plan_wave(&job, room);
        pool_run(cpu->workers, job.wave.spans * kv->heads, one_span, &job);
        pool_run(cpu->workers, tiles * job.parts, merge_part, &job);
    }
}

/* ---- Memory ---- */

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
        each_result = MAX(each_result, result_bytes(&cpu->kv.groups[i], TILE_ROWS));
    }
    size_t query_bytes = ROUND_UP(sizeof(span_queries), LINE);
    size_t scratch_bytes = sizeof(span_scratch) + chunk_bytes;
    size_t space_bytes = query_bytes + scratch_bytes + 2 * each_result;
    size_t full_tiles = MAX_BATCH_ROWS * (size_t)DIVIDE_UP(ratio, TILE_ROWS);
    state->tiles = NEW_ARRAY(query_tile, MAX(full_tiles, threads), error);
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

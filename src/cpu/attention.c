/* Attention runs in spans fixed by absolute position. Each span gets its own softmax, and a query's
 * spans are merged first to last. Which queries share a tile, and whether the spans go to one
 * worker or many, therefore changes no bit. */
#include "cpu/attention.h"

#include "cpu/norm.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum {
    SPAN_PAGES = 4,
    SPAN = SPAN_PAGES * PAGE_TOKENS,
    SPLIT_BYTES = 32 << 20, /* room for the spans' results when they are shared among workers */
    TASKS_PER_WORKER = 4,   /* with fewer whole tiles than this, split them by span */
};

/* Queries of one sequence that use the same KV head. With `group` heads for each KV head, query q
 * is head q % group of row q / group. */
typedef struct {
    int first, count;
    int first_position, last_position; /* the keys that any of them sees */
    int spans_before;                  /* those of all earlier tiles */
} query_tile;

/* What a span gives each query of a tile. */
typedef struct {
    softmax_totals totals[TILE_ROWS];
    float mixed[]; /* [query][padded_size], not yet divided by the sum */
} span_result;

/* One worker's scratch. */
typedef struct {
    float *queries;  /* [query][head_size] */
    float *scores;   /* [query][SCORE_STRIDE] */
    uint8_t *chunks; /* a span's pages as a tree row sees them */
    span_result *result;
} workspace;

enum { SCORE_STRIDE = SPAN + 16 };

struct attention_state {
    int group;
    query_tile *tiles;
    int tile_count, span_count;
    size_t result_bytes;
    workspace *spaces;
    uint8_t *split_results; /* [KV head][span of any tile] */
    region memory;
};

/* One tile with one KV head. */
typedef struct {
    const executor *cpu;
    const attend_step *attend;
    const kv_pool *kv;
    const query_tile *tile;
    const batch_sequence *sequence;
    int head, group;
    const workspace *space;
} tile_job;

typedef struct {
    const executor *cpu;
    const attend_step *attend;
} layer_job;

/* Positions [from, to), counted from a span's start; empty if to <= from. */
typedef struct {
    int from, to;
} key_range;

static int first_span(const query_tile *tile) { return tile->first_position / SPAN; }
static int end_span(const query_tile *tile) { return tile->last_position / SPAN + 1; }

/* The positions that a row sees, counted from the sequence's start. */
static key_range keys_of(const executor *cpu, const attend_step *attend, int row) {
    int position = cpu->places[row].position, window = cpu->model->window;
    int end = attend->two_way ? cpu->places[row].end : position + 1;
    if (!attend->sliding) return (key_range){attend->first_key, end};
    return (key_range){MAX(position + 1 - window, attend->first_key), MIN(end, position + window)};
}

static int query_row(const tile_job *job, int query) {
    return (job->tile->first + query) / job->group;
}

static key_range visible_in(const tile_job *job, int query, int span) {
    key_range keys = keys_of(job->cpu, job->attend, query_row(job, query));
    return (key_range){MAX(keys.from - span * SPAN, 0), MIN(keys.to - span * SPAN, SPAN)};
}

static bool is_empty(key_range range) { return range.to <= range.from; }

static float *query_head(const tile_job *job, buffer_id id, int query) {
    int head = job->head * job->group + (job->tile->first + query) % job->group;
    return buffer_row(job->cpu, id, query_row(job, query)) + head * job->cpu->kv.head_size;
}

/* Queries [first, first + count) of a tile, against the keys of one span that any of them sees. */
typedef struct {
    int first, count;
    key_range seen;
    uint8_t *chunks[SPAN_PAGES + 1]; /* the span's pages, and the next one, to prefetch */
} span_job;

/* Each product prefetches its place in the next page; the keys' last, in the first values. */
static void score_keys(const tile_job *job, const span_job *part) {
    const kv_pool *kv = job->kv;
    uint8_t *const *chunks = part->chunks;
    strip_job keys = {.columns = kv->head_size,
                      .rows = part->count,
                      .input = job->space->queries + part->first * kv->head_size,
                      .input_stride = (size_t)kv->head_size,
                      .out_stride = SCORE_STRIDE};
    for (int at = part->seen.from; at < part->seen.to; at += STRIP) {
        int page = at / PAGE_TOKENS;
        bool last = page == (part->seen.to - 1) / PAGE_TOKENS;
        keys.strip = chunks[page] + at % PAGE_TOKENS * kv->head_size * sizeof(uint16_t);
        keys.ahead = (last ? chunks[0] + kv->key_bytes : chunks[page + 1]) - chunks[page];
        keys.out = job->space->scores + at;
        job->cpu->kernels->product[TYPE_F16](&keys);
    }
}

static void mix_values(const tile_job *job, const span_job *part, span_result *out) {
    const kv_pool *kv = job->kv;
    uint8_t *const *chunks = part->chunks;
    strip_job values = {
        .rows = part->count, .input_stride = SCORE_STRIDE, .out_stride = (size_t)kv->padded_size};
    for (int at = part->seen.from; at < part->seen.to; at += PAGE_TOKENS, values.resume = true) {
        int page = at / PAGE_TOKENS;
        values.columns = MIN(PAGE_TOKENS, part->seen.to - at);
        values.input = job->space->scores + at;
        values.ahead = at + PAGE_TOKENS < part->seen.to
                           ? chunks[page + 1] - chunks[page]
                           : chunks[SPAN_PAGES] - (chunks[page] + kv->key_bytes);
        for (int d = 0; d < kv->head_size; d += STRIP) {
            values.strip = chunks[page] + kv->key_bytes + d * PAGE_TOKENS * sizeof(uint16_t);
            values.out = out->mixed + part->first * kv->padded_size + d;
            job->cpu->kernels->product[TYPE_F16](&values);
        }
    }
}

/* Keys that only another query sees get a weight of zero, which changes no sum. */
static void attend_pages(const tile_job *job, int span, span_job *part, span_result *out) {
    key_range visible[TILE_ROWS], seen = {SPAN, 0};
    for (int i = 0; i < part->count; i++) {
        visible[i] = visible_in(job, part->first + i, span);
        seen = (key_range){MIN(seen.from, visible[i].from), MAX(seen.to, visible[i].to)};
    }
    if (is_empty(seen)) return;
    int start = seen.from / PAGE_TOKENS * PAGE_TOKENS;
    part->seen = (key_range){start, seen.to};
    score_keys(job, part);
    for (int i = 0; i < part->count; i++) {
        if (is_empty(visible[i])) continue;
        float *scores = job->space->scores + i * SCORE_STRIDE;
        for (int at = start; at < visible[i].from; at++) scores[at] = -INFINITY;
        out->totals[part->first + i] = job->cpu->kernels->softmax(
            scores + start, visible[i].to - start, ROUND_UP(seen.to, STRIP) - start);
    }
    mix_values(job, part, out);
}

static uint8_t *chunk_at(const tile_job *job, int slot) {
    return kv_chunk(job->kv, job->sequence, slot, job->attend->kv_layer, job->head);
}

static void find_chunks(const tile_job *job, int span, uint8_t **chunks) {
    for (int page = 0; page <= SPAN_PAGES; page++)
        chunks[page] =
            chunk_at(job, MIN(span * SPAN + page * PAGE_TOKENS, job->tile->last_position));
}

/* Replaces the pages in which a tree row's ancestors are not at their positions by copies in
 * which they are. */
static void straighten_path(const tile_job *job, int span, int row, uint8_t **chunks) {
    const executor *cpu = job->cpu;
    const kv_pool *kv = job->kv;
    for (; row >= 0 && cpu->places[row].detour != INT_MAX; row = cpu->work->rows[row].parent) {
        row_place place = cpu->places[row];
        if (place.position / SPAN != span) continue;
        int page = place.position % SPAN / PAGE_TOKENS;
        uint8_t *copy = job->space->chunks + (size_t)page * kv->chunk_bytes;
        if (chunks[page] != copy) chunks[page] = memcpy(copy, chunks[page], kv->chunk_bytes);
        kv_copy(kv, copy, place.position, chunk_at(job, place.slot), place.slot);
    }
}

/* The tile's queries share the span, unless some path strays in it: then each row goes alone. */
static void attend_span(const tile_job *job, int span, span_result *out) {
    int count = job->tile->count;
    bool shared = true;
    for (int row = query_row(job, 0); row <= query_row(job, count - 1); row++)
        shared = shared && job->cpu->places[row].detour >= (span + 1) * SPAN;
    for (span_job part = {0}; part.first < count; part.first += part.count) {
        int row = query_row(job, part.first), row_end = (row + 1) * job->group - job->tile->first;
        part.count = (shared ? count : MIN(count, row_end)) - part.first;
        find_chunks(job, span, part.chunks);
        if (!shared) straighten_path(job, span, row, part.chunks);
        attend_pages(job, span, &part, out);
    }
}

static void finish_query(const tile_job *job, int query, float sum) {
    float *out = query_head(job, BUFFER_ATTENDED, query);
    for (int d = 0; d < job->kv->head_size; d++) out[d] /= sum;
    if (!job->attend->gated) return;
    const float *gate = query_head(job, BUFFER_ATTEND_GATE, query);
    for (int d = 0; d < job->kv->head_size; d++) out[d] *= sigmoid(gate[d]);
}

/* Folds a span into the queries' outputs. A running sum of zero means that it is the first. */
static void merge_span(const tile_job *job, int span, const span_result *result,
                       softmax_totals *running) {
    int size = job->kv->head_size;
    for (int q = 0; q < job->tile->count; q++) {
        if (is_empty(visible_in(job, q, span))) continue;
        float *out = query_head(job, BUFFER_ATTENDED, q);
        const float *mixed = result->mixed + q * job->kv->padded_size;
        softmax_totals next = result->totals[q];
        if (running[q].sum == 0) {
            memcpy(out, mixed, (size_t)size * sizeof *out);
        } else {
            float max = MAX(running[q].max, next.max);
            float kept = expf(running[q].max - max), added = expf(next.max - max);
            for (int d = 0; d < size; d++) out[d] = out[d] * kept + mixed[d] * added;
            next = (softmax_totals){max, running[q].sum * kept + next.sum * added};
        }
        running[q] = next;
        if (is_empty(visible_in(job, q, span + 1))) finish_query(job, q, next.sum);
    }
}

static tile_job open_tile(const layer_job *layer, int tile, int head, int worker) {
    const executor *cpu = layer->cpu;
    const attention_state *state = cpu->attention;
    return (tile_job){.cpu = cpu,
                      .attend = layer->attend,
                      .kv = attend_pool(cpu, layer->attend),
                      .tile = &state->tiles[tile],
                      .sequence = row_sequence(cpu, state->tiles[tile].first / state->group),
                      .head = head,
                      .group = state->group,
                      .space = &state->spaces[worker]};
}

static void gather_queries(const tile_job *job) {
    int size = job->kv->head_size;
    for (int q = 0; q < job->tile->count; q++)
        memcpy(job->space->queries + q * size, query_head(job, BUFFER_QUERY, q),
               (size_t)size * sizeof(float));
}

static void whole_tile(void *context, int index, int worker) {
    const layer_job *layer = context;
    int tiles = layer->cpu->attention->tile_count;
    tile_job job = open_tile(layer, index % tiles, index / tiles, worker);
    softmax_totals running[TILE_ROWS] = {{0}};
    gather_queries(&job);
    for (int span = first_span(job.tile); span < end_span(job.tile); span++) {
        attend_span(&job, span, job.space->result);
        merge_span(&job, span, job.space->result, running);
    }
}

static span_result *split_result(const tile_job *job, int span) {
    const attention_state *state = job->cpu->attention;
    int index =
        job->head * state->span_count + job->tile->spans_before + span - first_span(job->tile);
    return (span_result *)(state->split_results + (size_t)index * state->result_bytes);
}

static void one_span(void *context, int index, int worker) {
    const layer_job *layer = context;
    const attention_state *state = layer->cpu->attention;
    int place = index % state->span_count, tile = state->tile_count - 1;
    while (state->tiles[tile].spans_before > place) tile--;
    tile_job job = open_tile(layer, tile, index / state->span_count, worker);
    int span = first_span(job.tile) + place - job.tile->spans_before;
    gather_queries(&job);
    attend_span(&job, span, split_result(&job, span));
}

static void merge_tile(void *context, int index, int worker) {
    const layer_job *layer = context;
    int tiles = layer->cpu->attention->tile_count;
    tile_job job = open_tile(layer, index % tiles, index / tiles, worker);
    softmax_totals running[TILE_ROWS] = {{0}};
    for (int span = first_span(job.tile); span < end_span(job.tile); span++)
        merge_span(&job, span, split_result(&job, span), running);
}

static void add_tile(const executor *cpu, const attend_step *attend, int first, int count) {
    attention_state *state = cpu->attention;
    query_tile tile = {first, count, INT_MAX, 0, state->span_count};
    for (int row = first / state->group; row <= (first + count - 1) / state->group; row++) {
        key_range keys = keys_of(cpu, attend, row);
        tile.first_position = MIN(tile.first_position, keys.from);
        tile.last_position = MAX(tile.last_position, keys.to - 1);
    }
    state->tiles[state->tile_count++] = tile;
    state->span_count += end_span(&tile) - first_span(&tile);
}

void attention_run(executor *cpu, const attend_step *attend) {
    attention_state *state = cpu->attention;
    state->tile_count = state->span_count = 0;
    for (const row_run *run = cpu->runs; run < cpu->runs + cpu->run_count; run++)
        for (int query = run->first * state->group; query < run->end * state->group;
             query += TILE_ROWS)
            add_tile(cpu, attend, query, MIN(TILE_ROWS, run->end * state->group - query));

    layer_job job = {cpu, attend};
    int tiles = state->tile_count * cpu->kv.heads;
    size_t spans = (size_t)state->span_count * (size_t)cpu->kv.heads;
    if (tiles >= TASKS_PER_WORKER * cpu->base.threads || state->span_count == state->tile_count ||
        spans * state->result_bytes > SPLIT_BYTES) {
        pool_run(cpu->workers, tiles, whole_tile, &job);
        return;
    }
    pool_run(cpu->workers, (int)spans, one_span, &job);
    pool_run(cpu->workers, tiles, merge_tile, &job);
}

attention_state *attention_open(const executor *cpu, bough_error *error) {
    attention_state *state = NEW(attention_state, error);
    if (!state) return NULL;
    const kv_pool *kv = &cpu->kv;
    size_t threads = (size_t)cpu->base.threads;
    size_t query_bytes = TILE_ROWS * (size_t)kv->padded_size * sizeof(float);
    size_t score_bytes = (size_t)TILE_ROWS * SCORE_STRIDE * sizeof(float);
    state->group = cpu->model->heads / kv->heads;
    state->result_bytes = sizeof(span_result) + query_bytes;
    size_t space_bytes =
        query_bytes + score_bytes + state->result_bytes + SPAN_PAGES * kv->chunk_bytes;
    state->tiles =
        NEW_ARRAY(query_tile, MAX_BATCH_ROWS * DIVIDE_UP(state->group, TILE_ROWS), error);
    state->spaces = NEW_ARRAY(workspace, threads, error);
    if (!state->tiles || !state->spaces ||
        !region_open(&state->memory, threads * space_bytes + SPLIT_BYTES, false, error)) {
        attention_close(state);
        return NULL;
    }
    uint8_t *next = state->memory.data;
    for (size_t i = 0; i < threads; i++, next += space_bytes) {
        uint8_t *result = next + query_bytes + score_bytes;
        state->spaces[i] = (workspace){(float *)next, (float *)(next + query_bytes),
                                       result + state->result_bytes, (span_result *)result};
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

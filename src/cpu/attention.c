/* Attention runs in spans fixed by absolute position. Each span gets its own softmax, and a query's
 * spans are merged first to last. Which queries share a tile, and whether the spans go to one
 * worker or many, therefore changes no bit. */
#include "cpu/attention.h"

#include "base/numbers.h"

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
    int spans, first_span; /* first_span counts the spans of all earlier tiles */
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
    const query_tile *tile;
    const batch_sequence *sequence;
    int layer, head, group;
    const workspace *space;
} tile_job;

typedef struct {
    const executor *cpu;
    int layer;
} layer_job;

static int query_row(const tile_job *job, int query) {
    return (job->tile->first + query) / job->group;
}

/* How many positions of a span the query sees; 0 or less if it stands before the span. */
static int visible_in(const tile_job *job, int query, int span) {
    return MIN(SPAN, job->cpu->places[query_row(job, query)].position + 1 - span * SPAN);
}

static float *query_head(const tile_job *job, buffer_id id, int query) {
    int head = job->head * job->group + (job->tile->first + query) % job->group;
    return buffer_row(job->cpu, id, query_row(job, query)) + head * job->cpu->kv.head_size;
}

/* Scores, softmax and mixing for queries [first, end). chunks[] holds the span's pages, and after
 * them the page to prefetch. */
static void attend_pages(const tile_job *job, int span, int first, int end, uint8_t *const *chunks,
                         span_result *out) {
    const kv_pool *kv = &job->cpu->kv;
    const kernel_set *kernels = job->cpu->kernels;
    int visible[TILE_ROWS], seen = 0;
    for (int q = first; q < end; q++) {
        visible[q] = visible_in(job, q, span);
        seen = MAX(seen, visible[q]);
    }
    float *scores = job->space->scores;
    int last_page = (seen - 1) / PAGE_TOKENS;

    strip_job keys = {.columns = kv->head_size,
                      .rows = end - first,
                      .input = job->space->queries + first * kv->head_size,
                      .input_stride = (size_t)kv->head_size,
                      .out_stride = SCORE_STRIDE};
    for (int at = 0; at < seen; at += STRIP) {
        int page = at / PAGE_TOKENS;
        keys.strip = chunks[page] + at % PAGE_TOKENS * kv->head_size * sizeof(uint16_t);
        keys.ahead =
            (page < last_page ? chunks[page + 1] : chunks[0] + kv->key_bytes) - chunks[page];
        keys.out = scores + at;
        kernels->product[TYPE_F16](&keys);
    }
    for (int q = first; q < end; q++)
        if (visible[q] > 0)
            out->totals[q] = kernels->softmax(scores + (q - first) * SCORE_STRIDE, visible[q],
                                              ROUND_UP(seen, STRIP));

    strip_job values = {
        .rows = end - first, .input_stride = SCORE_STRIDE, .out_stride = (size_t)kv->padded_size};
    for (int at = 0, page = 0; at < seen; at += PAGE_TOKENS, page++) {
        values.columns = MIN(PAGE_TOKENS, seen - at);
        values.input = scores + at;
        values.resume = page > 0;
        values.ahead = page < last_page ? chunks[page + 1] - chunks[page]
                                        : chunks[SPAN_PAGES] - (chunks[page] + kv->key_bytes);
        for (int d = 0; d < kv->head_size; d += STRIP) {
            values.strip = chunks[page] + kv->key_bytes + d * PAGE_TOKENS * sizeof(uint16_t);
            values.out = out->mixed + first * kv->padded_size + d;
            kernels->product[TYPE_F16](&values);
        }
    }
}

/* The pages of a span and the one after, stopping at the page that holds `last_position`. */
static void find_chunks(const tile_job *job, int span, int last_position, uint8_t **chunks) {
    for (int page = 0; page <= SPAN_PAGES; page++)
        chunks[page] =
            kv_chunk(&job->cpu->kv, job->sequence,
                     MIN(span * SPAN + page * PAGE_TOKENS, last_position), job->layer, job->head);
}

/* Replaces the pages in which a tree row's ancestors are not at their positions by copies in
 * which they are. */
static void straighten_path(const tile_job *job, int span, int row, uint8_t **chunks) {
    const executor *cpu = job->cpu;
    const kv_pool *kv = &cpu->kv;
    for (; row >= 0 && cpu->places[row].detour != INT_MAX; row = cpu->work->rows[row].parent) {
        row_place place = cpu->places[row];
        if (place.position / SPAN != span) continue;
        int page = place.position % SPAN / PAGE_TOKENS;
        uint8_t *copy = job->space->chunks + (size_t)page * kv->chunk_bytes;
        if (chunks[page] != copy) chunks[page] = memcpy(copy, chunks[page], kv->chunk_bytes);
        kv_copy(kv, copy, place.position,
                kv_chunk(kv, job->sequence, place.slot, job->layer, job->head), place.slot);
    }
}

static void attend_span(const tile_job *job, int span, span_result *out) {
    const row_place *places = job->cpu->places;
    int count = job->tile->count, detour = INT_MAX, last_position = 0;
    for (int row = query_row(job, 0); row <= query_row(job, count - 1); row++) {
        detour = MIN(detour, places[row].detour);
        last_position = MAX(last_position, places[row].position);
    }
    uint8_t *chunks[SPAN_PAGES + 1];
    if (detour >= (span + 1) * SPAN) {
        find_chunks(job, span, last_position, chunks);
        attend_pages(job, span, 0, count, chunks, out);
        return;
    }
    for (int first = 0, end; first < count; first = end) {
        int row = query_row(job, first);
        end = MIN(count, (row + 1) * job->group - job->tile->first);
        find_chunks(job, span, last_position, chunks);
        straighten_path(job, span, row, chunks);
        attend_pages(job, span, first, end, chunks, out);
    }
}

/* Folds a span into the queries' outputs, and divides by the sum after a query's last one. */
static void merge_span(const tile_job *job, int span, const span_result *result,
                       softmax_totals *running) {
    int size = job->cpu->kv.head_size;
    for (int q = 0; q < job->tile->count; q++) {
        if (visible_in(job, q, span) <= 0) continue;
        float *out = query_head(job, BUFFER_ATTENDED, q);
        const float *mixed = result->mixed + q * job->cpu->kv.padded_size;
        softmax_totals next = result->totals[q];
        if (span == 0) {
            memcpy(out, mixed, (size_t)size * sizeof *out);
        } else {
            float max = MAX(running[q].max, next.max);
            float kept = expf(running[q].max - max), added = expf(next.max - max);
            for (int d = 0; d < size; d++) out[d] = out[d] * kept + mixed[d] * added;
            next = (softmax_totals){max, running[q].sum * kept + next.sum * added};
        }
        running[q] = next;
        if (visible_in(job, q, span + 1) > 0) continue;
        for (int d = 0; d < size; d++) out[d] /= next.sum;
    }
}

static tile_job open_tile(const layer_job *layer, int tile, int head, int worker) {
    const executor *cpu = layer->cpu;
    const attention_state *state = cpu->attention;
    tile_job job = {cpu,          &state->tiles[tile],   NULL, layer->layer, head,
                    state->group, &state->spaces[worker]};
    job.sequence = &cpu->work->sequences[cpu->work->rows[query_row(&job, 0)].sequence];
    return job;
}

static void gather_queries(const tile_job *job) {
    int size = job->cpu->kv.head_size;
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
    for (int span = 0; span < job.tile->spans; span++) {
        attend_span(&job, span, job.space->result);
        merge_span(&job, span, job.space->result, running);
    }
}

static span_result *split_result(const attention_state *state, int index) {
    return (span_result *)(state->split_results + (size_t)index * state->result_bytes);
}

static void one_span(void *context, int index, int worker) {
    const layer_job *layer = context;
    const attention_state *state = layer->cpu->attention;
    int span = index % state->span_count, tile = 0;
    while (span >= state->tiles[tile].spans) span -= state->tiles[tile++].spans;
    tile_job job = open_tile(layer, tile, index / state->span_count, worker);
    gather_queries(&job);
    attend_span(&job, span, split_result(state, index));
}

static void merge_tile(void *context, int index, int worker) {
    const layer_job *layer = context;
    const attention_state *state = layer->cpu->attention;
    tile_job job = open_tile(layer, index % state->tile_count, index / state->tile_count, worker);
    softmax_totals running[TILE_ROWS] = {{0}};
    int first = job.head * state->span_count + job.tile->first_span;
    for (int span = 0; span < job.tile->spans; span++)
        merge_span(&job, span, split_result(state, first + span), running);
}

void attention_run(executor *cpu, int layer) {
    const attention_state *state = cpu->attention;
    layer_job job = {cpu, layer};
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

static void add_tile(const executor *cpu, int first, int count) {
    attention_state *state = cpu->attention;
    int last_position = 0;
    for (int row = first / state->group; row <= (first + count - 1) / state->group; row++)
        last_position = MAX(last_position, cpu->places[row].position);
    int spans = last_position / SPAN + 1;
    state->tiles[state->tile_count++] = (query_tile){first, count, spans, state->span_count};
    state->span_count += spans;
}

void attention_prepare(executor *cpu) {
    attention_state *state = cpu->attention;
    const batch_row *rows = cpu->work->rows;
    state->tile_count = state->span_count = 0;
    for (int first = 0, end = 0; first < cpu->rows; first = end) {
        while (end < cpu->rows && rows[end].sequence == rows[first].sequence) end++;
        for (int query = first * state->group; query < end * state->group; query += TILE_ROWS)
            add_tile(cpu, query, MIN(TILE_ROWS, end * state->group - query));
    }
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

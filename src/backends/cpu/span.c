/* All of a tile's queries read each page together. Keys that only another query attends to get a
 * weight of zero, which changes no sum. Rows are processed one at a time only in a page where some
 * draft path's KV slots differ from its positions. */
#include "backends/cpu/span.h"

#include <math.h>
#include <string.h>

typedef struct {
    const span_queries *tile;
    span_scratch *scratch;
    float *mixed;
    int start, end; /* the positions to work on; `start` is the first of a page */
} span_job;

/* One page's keys or values, for queries [first, first + count) of the tile. */
typedef struct {
    const kv_side *side;
    const uint8_t *chunk;
    const uint8_t *ahead; /* the keys or values to prefetch */
    int position;         /* the page's first */
    int first, count;
} page_part;

static const uint8_t *chunk_at(const span_queries *tile, int slot) {
    return kv_chunk(tile->kv, tile->sequence, slot, tile->attend->kv_layer, tile->head);
}

static void score_halves(const span_queries *tile, const page_job *page, int first, int positions) {
    int size = tile->kv->keys.size;
    strip_job keys = {.columns = size,
                      .rows = page->rows,
                      .input = tile->floats + first * size,
                      .input_stride = (size_t)size,
                      .out_stride = SCORE_STRIDE,
                      .ahead = page->ahead - page->stored};
    for (int at = 0; at < positions; at += STRIP) {
        keys.strip = page->stored + at * size * sizeof(uint16_t);
        keys.out = page->scores + at;
        tile->cpu->kernels->product[TYPE_F16](&keys);
    }
}

static void mix_halves(const span_queries *tile, const page_job *page, int positions) {
    strip_job values = {.columns = positions,
                        .rows = page->rows,
                        .input = page->scores,
                        .input_stride = SCORE_STRIDE,
                        .out_stride = (size_t)page->size,
                        .ahead = page->ahead - page->stored,
                        .resume = true};
    for (int d = 0; d < page->size; d += STRIP) {
        values.strip = page->stored + d * PAGE_TOKENS * sizeof(uint16_t);
        values.out = page->mixed + d;
        tile->cpu->kernels->product[TYPE_F16](&values);
    }
}

static void multiply_page(const span_job *job, const page_part *part) {
    const span_queries *tile = job->tile;
    const kv_pool *kv = tile->kv;
    const page_job page = {part->chunk + part->side->offset,
                           part->ahead,
                           part->side->padded,
                           part->count,
                           tile->bytes + part->first,
                           job->scratch->scores + part->first * SCORE_STRIDE +
                               (part->position - job->start),
                           job->mixed + part->first * kv->values.padded};
    const attention_kernels *kernels = tile->cpu->kernels->attention;
    int positions = MIN(PAGE_TOKENS, job->end - part->position);
    bool keys = part->side == &kv->keys;
    if (part->side->type != KV_F16)
        (keys ? kernels->score : kernels->mix)[part->side->type](&page);
    else if (keys)
        score_halves(tile, &page, part->first, positions);
    else
        mix_halves(tile, &page, positions);
}

/* Copies the KV of the row's ancestors to their positions in the scratch copy of a page. slots[i]
 * is the slot whose contents are at place i, so that rows of one branch copy their common ancestors
 * only once. */
static void straighten_path(const span_job *job, const page_part *part, int row, int *slots) {
    const executor *cpu = job->tile->cpu;
    for (; row >= 0 && cpu->places[row].position >= part->position;
         row = cpu->work->rows[row].parent) {
        int place = cpu->places[row].position - part->position, slot = cpu->places[row].slot;
        if (place >= PAGE_TOKENS || slots[place] == slot) continue;
        slots[place] = slot;
        kv_copy(part->side, job->scratch->chunk, place, chunk_at(job->tile, slot), slot);
    }
}

static void multiply_row_by_row(const span_job *job, page_part part) {
    const span_queries *tile = job->tile;
    int slots[PAGE_TOKENS];
    for (int i = 0; i < PAGE_TOKENS; i++) slots[i] = part.position + i;
    size_t offset = part.side->offset;
    memcpy(job->scratch->chunk + offset, part.chunk + offset, part.side->bytes);
    part.chunk = job->scratch->chunk;
    for (; part.first < tile->count; part.first += part.count) {
        int row = (tile->first + part.first) / tile->ratio;
        part.count = MIN(tile->count, (row + 1) * tile->ratio - tile->first) - part.first;
        if (tile->keys[part.first].to <= part.position) continue;
        straighten_path(job, &part, row, slots);
        multiply_page(job, &part);
    }
}

/* Reading a page's keys prefetches its values, and reading its values prefetches the keys one span
 * further on. */
static void multiply_pages(const span_job *job, const kv_side *side) {
    const span_queries *tile = job->tile;
    for (int at = job->start; at < job->end; at += PAGE_TOKENS) {
        const uint8_t *chunk = chunk_at(tile, at), *ahead = chunk + tile->kv->values.offset;
        if (side == &tile->kv->values && at + SPAN < tile->seen.to)
            ahead = chunk_at(tile, at + SPAN);
        const page_part part = {side, chunk, ahead, at, 0, tile->count};
        if (tile->detour >= at + PAGE_TOKENS)
            multiply_page(job, &part);
        else
            multiply_row_by_row(job, part);
    }
}

void span_attend(const span_queries *tile, int span, span_scratch *scratch, span_result *out) {
    int start = MAX(tile->seen.from / PAGE_TOKENS * PAGE_TOKENS, span * SPAN);
    const span_job job = {tile, scratch, out->mixed, start, MIN(tile->seen.to, (span + 1) * SPAN)};
    int length = ROUND_UP(job.end - start, PAGE_TOKENS);
    multiply_pages(&job, &tile->kv->keys);
    for (int q = 0; q < tile->count; q++) {
        float *scores = scratch->scores + q * SCORE_STRIDE;
        key_range keys = tile->keys[q];
        if (!span_is_seen(keys, span)) {
            memset(scores, 0, (size_t)length * sizeof *scores);
            continue;
        }
        for (int at = 0; at < keys.from - start; at++) scores[at] = -INFINITY;
        out->totals[q] =
            tile->cpu->kernels->attention->softmax(scores, MIN(keys.to, job.end) - start, length);
    }
    memset(out->mixed, 0, (size_t)(tile->count * tile->kv->values.padded) * sizeof(float));
    multiply_pages(&job, &tile->kv->values);
}

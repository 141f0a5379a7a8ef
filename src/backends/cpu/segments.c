#include "backends/cpu/segments.h"

#include <string.h>

typedef enum { KEPT_QUERIES, KEPT_KEYS, KEPT_VALUES } kept_part;

enum { KEEP_ROWS = 16 }; /* in one task */

typedef struct {
    const executor *cpu;
    const encoder_piece *piece;
    encoder_attend_step attention;
    float *kept;
    int tile_count;
    row_range tiles[MAX_BATCH_ROWS]; /* of at most STRIP queries, within one segment */
} segments_job;

static float *kept_head(const segments_job *job, kept_part part, int head, int row) {
    const plan *model = job->cpu->model;
    size_t rows =
        (size_t)(part * model->encoder.heads + head) * (size_t)job->piece->job->rows + row;
    return job->kept + rows * (size_t)model->encoder.head_size;
}

static void turn(const float *restrict head, const float *rotation, int size, float *restrict out) {
    if (!rotation) {
        memcpy(out, head, (size_t)size * sizeof *out);
        return;
    }
    int pairs = size / 2;
    const float *cosines = rotation, *sines = rotation + pairs;
    for (int j = 0; j < pairs; j++) {
        out[j] = head[j] * cosines[j] - head[pairs + j] * sines[j];
        out[pairs + j] = head[pairs + j] * cosines[j] + head[j] * sines[j];
    }
}

static void keep_rows(void *context, int index, int worker) {
    (void)worker;
    static const buffer_id sources[] = {BUFFER_QUERY, BUFFER_KEY, BUFFER_VALUE};
    const segments_job *job = context;
    const executor *cpu = job->cpu;
    int size = cpu->model->encoder.head_size, end = MIN((index + 1) * KEEP_ROWS, cpu->rows);
    for (kept_part part = KEPT_QUERIES; part <= KEPT_VALUES; part++)
        for (int head = 0; head < cpu->model->encoder.heads; head++)
            for (int r = index * KEEP_ROWS; r < end; r++) {
                int row = job->piece->first_row + r;
                bool turns = job->attention.rotated && part != KEPT_VALUES;
                turn(buffer_row(cpu, sources[part], r) + head * size,
                     turns ? job->piece->job->rotations + (size_t)row * size : NULL, size,
                     kept_head(job, part, head, row));
            }
}

void segments_keep(const executor *cpu, const encoder_piece *piece, encoder_attend_step attention,
                   float *kept) {
    segments_job job = {cpu, piece, attention};
    job.kept = kept;
    pool_run(cpu->workers, DIVIDE_UP(cpu->rows, KEEP_ROWS), keep_rows, &job);
}

/* Tiles vary fastest, so that a head's keys and values stay in cache. */
static void mix_tile(void *context, int index, int worker) {
    (void)worker;
    const segments_job *job = context;
    const executor *cpu = job->cpu;
    int head = index / job->tile_count, size = cpu->model->encoder.head_size;
    row_range tile = job->tiles[index % job->tile_count];
    row_range seen = job->piece->job->views[job->attention.view][tile.from];
    int count = tile.to - tile.from;

    _Alignas(64) float queries[MAX_HEAD_SIZE][STRIP], mixed[MAX_HEAD_SIZE][STRIP];
    if (count < STRIP) memset(queries, 0, (size_t)size * sizeof queries[0]);
    const float *query = kept_head(job, KEPT_QUERIES, head, tile.from);
    float scale = cpu->model->encoder.attention_scale;
    for (int q = 0; q < count; q++)
        for (int d = 0; d < size; d++) queries[d][q] = query[q * size + d] * scale;
    cpu->kernels->encoder->attend(&(segment_job){
        queries[0], kept_head(job, KEPT_KEYS, head, seen.from),
        kept_head(job, KEPT_VALUES, head, seen.from), size, seen.to - seen.from, mixed[0]});
    for (int q = 0; q < count; q++) {
        float *out = buffer_row(cpu, BUFFER_ATTENDED, tile.from - job->piece->first_row + q);
        for (int d = 0; d < size; d++) out[head * size + d] = mixed[d][q];
    }
}

void segments_attend(const executor *cpu, const encoder_piece *piece, encoder_attend_step attention,
                     float *kept) {
    segments_job job = {cpu, piece, attention};
    job.kept = kept;
    for (int row = piece->first_row, end = row + piece->rows; row < end;) {
        row_range seen = piece->job->views[attention.view][row];
        INVARIANT(seen.from >= 0 && seen.from <= row && row < seen.to &&
                  seen.to <= piece->job->rows);
        int next = MIN(MIN(row + STRIP, end), seen.to);
        job.tiles[job.tile_count++] = (row_range){row, next};
        row = next;
    }
    pool_run(cpu->workers, job.tile_count * cpu->model->encoder.heads, mix_tile, &job);
}

/* Stores a page, and reads it back in double precision by the layout that attention.h describes. */
#include "../random.h"
#include "checks.h"

#include "backends/cpu/kv.h"
#include "quant/half.h"

#include <math.h>

static uint64_t seed = 2;

typedef struct {
    kv_pool kv;
    int rows;
    float keys[PAGE_TOKENS][LONGEST_HEAD], values[PAGE_TOKENS][LONGEST_HEAD];
    float queries[TILE_ROWS][LONGEST_HEAD], weights[TILE_ROWS][SCORE_STRIDE];
} page_case;

typedef struct {
    _Alignas(64) uint8_t chunk[2 * (PAGE_SCALE_BYTES + PAGE_TOKENS * LONGEST_HEAD)];
    byte_head queries[TILE_ROWS];
    float scores[TILE_ROWS][SCORE_STRIDE], mixed[TILE_ROWS * LONGEST_HEAD];
} page_outcome;

/* A head with one value turns into equal codes of the largest size, to provoke overflow. */
static void fill_head(float *head, int size, bool extreme, int index) {
    for (int d = 0; d < size; d++) head[d] = extreme ? 0 : random_signed(&seed);
    if (extreme) head[0] = index % 8 ? -3 : 3;
    if (!extreme && index == 1) head[size - 1] = 50;
    if (!extreme && index == 2) memset(head, 0, (size_t)size * sizeof *head);
}

static void fill_page(page_case *test, bool extreme) {
    int size = test->kv.keys.size;
    for (int p = 0; p < PAGE_TOKENS; p++) {
        fill_head(test->keys[p], size, extreme, p);
        fill_head(test->values[p], size, extreme, p == 1 ? 3 : p);
    }
    for (int r = 0; r < test->rows; r++) {
        fill_head(test->queries[r], size, extreme, r);
        for (int p = 0; p < PAGE_TOKENS; p++)
            test->weights[r][p] = extreme ? 1 : r == 2 ? 0 : fabsf(random_signed(&seed));
    }
}

/* The last position is stored in the first slot, and copied from there. */
static void run_page(const kernel_set *set, page_case *test, page_outcome *out) {
    const kv_pool *kv = &test->kv;
    enum { LAST = PAGE_TOKENS - 1 };
    memset(out, 0, sizeof *out);
    kv_store(kv, set, out->chunk, 0, test->keys[LAST], test->values[LAST]);
    kv_copy(&kv->keys, out->chunk, LAST, out->chunk, 0);
    kv_copy(&kv->values, out->chunk, LAST, out->chunk, 0);
    for (int p = 0; p < LAST; p++) kv_store(kv, set, out->chunk, p, test->keys[p], test->values[p]);
    for (int r = 0; r < test->rows; r++)
        kv_quantise(&kv->keys, set, test->queries[r], &out->queries[r]);
    for (int i = 0; i < test->rows * kv->keys.padded; i++) out->mixed[i] = 0.01F;
    page_job job = {out->chunk,   out->chunk,     kv->keys.padded, test->rows,
                    out->queries, out->scores[0], out->mixed};
    set->attention->score[kv->keys.type](&job);
    job.stored += kv->values.offset;
    job.scores = test->weights[0];
    set->attention->mix[kv->values.type](&job);
}

static double stored_scale(const kv_side *side, const uint8_t *chunk, int p) {
    float scale;
    memcpy(&scale, chunk + side->offset + p * sizeof scale, sizeof scale);
    return scale;
}

static int stored_code(const kv_pool *kv, const kv_side *side, const uint8_t *chunk, int p, int d) {
    const uint8_t *codes = chunk + side->offset + PAGE_SCALE_BYTES;
    int size = kv->keys.padded;
    bool key = side == &kv->keys;
    if (side->type == KV_Q8)
        return (int8_t)codes[key ? (d / 4 * 64 + p) * 4 + d % 4 : (p % 16 * size + d) * 4 + p / 16];
    int byte = codes[key ? (d / 8 * 64 + p) * 4 + d % 4
                         : (p % 16 * size / 2 + d / 32 * 16 + d % 16) * 4 + p / 16];
    int nibble = (key ? d / 4 : d / 16) % 2 ? byte & 15 : byte >> 4;
    return 16 * (nibble < 8 ? nibble : nibble - 16) + 8;
}

/* Whether `turned` is `factor` times the head's transform, to within `share` of its length. */
static bool is_turned(const kv_pool *kv, const float *head, const double *turned, double factor,
                      double share) {
    int block = hadamard_block(kv->keys.padded);
    double error = 0, length = 0;
    for (int i = 0; i < kv->keys.padded; i++) {
        double exact = 0;
        for (int d = i / block * block; d < MIN((i / block + 1) * block, kv->keys.size); d++)
            exact += __builtin_parity(i & d & (block - 1)) ? -head[d] : head[d];
        error += pow(turned[i] - factor * exact, 2);
        length += pow(factor * exact, 2);
    }
    return error <= share * share * length;
}

static bool stores_nearly(const kv_pool *kv, const kv_side *side, const uint8_t *chunk,
                          const float heads[][LONGEST_HEAD]) {
    bool near = true;
    for (int p = 0; p < PAGE_TOKENS; p += p < 3 ? 1 : 15) {
        double stored[LONGEST_HEAD];
        for (int d = 0; d < kv->keys.padded; d++)
            stored[d] = stored_scale(side, chunk, p) * stored_code(kv, side, chunk, p, d);
        near = near && is_turned(kv, heads[p], stored, 1.0 / hadamard_block(kv->keys.padded),
                                 side->type == KV_Q8 ? 0.01 : 0.15);
    }
    return near;
}

static bool scores_are_right(const page_case *test, const page_outcome *out, int r) {
    const kv_pool *kv = &test->kv;
    double query[LONGEST_HEAD];
    for (int d = 0; d < kv->keys.padded; d++)
        query[d] = (double)out->queries[r].scale * out->queries[r].code[d];
    bool near = is_turned(kv, test->queries[r], query, 1, 0.01);
    for (int p = 0; p < PAGE_TOKENS; p++) {
        double exact = 0;
        for (int d = 0; d < kv->keys.padded; d++)
            exact += query[d] * stored_code(kv, &kv->keys, out->chunk, p, d);
        exact *= stored_scale(&kv->keys, out->chunk, p);
        near = near && fabs(out->scores[r][p] - exact) <= 1e-6 * fabs(exact) + 1e-9;
    }
    return near;
}

static bool mix_is_right(const page_case *test, const page_outcome *out, int r) {
    const kv_pool *kv = &test->kv;
    double weights[PAGE_TOKENS], unit = 1e-35;
    for (int p = 0; p < PAGE_TOKENS; p++) {
        weights[p] = test->weights[r][p] * stored_scale(&kv->values, out->chunk, p);
        unit = MAX(unit, weights[p] / 127); /* with fmax, gcc 12 for Arm crashes */
    }
    for (int d = 0; d < kv->keys.padded; d++) {
        double sum = 0;
        for (int p = 0; p < PAGE_TOKENS; p++)
            sum += unit * round(weights[p] / unit) * stored_code(kv, &kv->values, out->chunk, p, d);
        if (!(fabs(out->mixed[r * kv->keys.padded + d] - 0.01 - sum) <= 1e-6 * fabs(sum) + 1e-8))
            return false;
    }
    return true;
}

static void check_page(const kernel_set *const *sets, int count, kv_types types, int size, int rows,
                       bool extreme) {
    static page_case test;
    static page_outcome wanted, got;
    const page_case *filled = &test;
    const kernel_set *scalar = &KERNELS_SCALAR;
    const char *keys = kv_type_name(types.keys), *values = kv_type_name(types.values);
    kv_memory memory;
    kv_lay_out(&memory, &(plan){.groups = {{1, 1, 1, size, size}}, .group_count = 1, .kv = types});
    test.kv = memory.groups[0];
    test.rows = rows;
    fill_page(&test, extreme);
    run_page(scalar, &test, &wanted);
    const kv_pool *kv = &test.kv;
    expect(stores_nearly(kv, &kv->keys, wanted.chunk, filled->keys), scalar, "keys", keys, size);
    expect(stores_nearly(kv, &kv->values, wanted.chunk, filled->values), scalar, "values", values,
           size);
    for (int r = 0; r < rows; r += r < 2 ? 1 : 7) {
        expect(scores_are_right(&test, &wanted, r), scalar, "scores", keys, size);
        expect(mix_is_right(&test, &wanted, r), scalar, "mix", values, size);
    }
    for (int i = 0; i < count; i++) {
        run_page(sets[i], &test, &got);
        expect(same_bits(&got, &wanted, sizeof got), sets[i], "page", keys, size);
    }
}

static void check_softmax(const kernel_set *const *sets, int set_count, int visible) {
    float scores[SPAN], wanted[SPAN], got[SPAN];
    int count = ROUND_UP(visible, PAGE_TOKENS);
    double max = -INFINITY, sum = 0;
    for (int i = 0; i < SPAN; i++) {
        scores[i] = i < visible ? 50 * random_signed(&seed) : NAN;
        max = fmax(max, scores[i]);
    }
    memcpy(wanted, scores, sizeof scores);
    softmax_totals totals = KERNELS_SCALAR.attention->softmax(wanted, visible, count);
    bool near = totals.max == max;
    for (int i = 0; i < count; i++) {
        double exact = i < visible ? exp((double)(scores[i] - (float)max)) : 0;
        near = near && fabs(wanted[i] - exact) <= 4e-7 * exact + exp(-60);
        sum += exact;
    }
    expect(near && fabs(totals.sum - sum) < 1e-6 * sum, &KERNELS_SCALAR, "softmax", "", visible);
    /* With more padding, as when a longer query shares the tile. */
    for (int i = 0; i < set_count; i++) {
        memcpy(got, scores, sizeof scores);
        softmax_totals other = sets[i]->attention->softmax(got, visible, SPAN);
        expect(same_bits(got, wanted, (size_t)count * sizeof(float)) &&
                   same_bits(&other, &totals, sizeof totals),
               sets[i], "softmax", "", visible);
    }
}

static void check_halves(const kernel_set *set) {
    float head[LONGEST_HEAD] = {INFINITY, -INFINITY, NAN, 65520, 0x1.002p0F, 0x1.006p0F, -0.0F};
    uint16_t halves[LONGEST_HEAD];
    for (int d = 7; d < LONGEST_HEAD; d++) head[d] = ldexpf(random_signed(&seed), d % 50 - 30);
    set->attention->to_halves(head, LONGEST_HEAD, halves);
    bool same = true;
    for (int d = 0; d < LONGEST_HEAD; d++)
        same = same && halves[d] == f16_from_float(fmaxf(fminf(head[d], 65504), -65504));
    expect(same, set, "halves", "", LONGEST_HEAD);
}

static void check_merge(const kernel_set *const *sets, int count, int rise) {
    enum { SIZE = 2 * KV_PADDING };
    struct {
        softmax_totals running;
        float total[SIZE];
    } before = {{1.5F, 3}}, wanted, got;
    const softmax_totals next = {1.5F + (float)rise, 7};
    float mixed[SIZE];
    for (int d = 0; d < SIZE; d++)
        before.total[d] = random_signed(&seed), mixed[d] = random_signed(&seed);
    wanted = before;
    KERNELS_SCALAR.attention->merge(&wanted.running, wanted.total, next, mixed, SIZE);
    double kept = exp(-MAX(rise, 0)), added = exp(MIN(rise, 0));
    bool near = wanted.running.max == 1.5 + MAX(rise, 0) &&
                fabs(wanted.running.sum - (3 * kept + 7 * added)) < 1e-5;
    for (int d = 0; d < SIZE; d++)
        near = near && fabs(wanted.total[d] - (before.total[d] * kept + mixed[d] * added)) < 1e-6;
    expect(near, &KERNELS_SCALAR, "merge", "", rise);
    for (int i = 0; i < count; i++) {
        got = before;
        sets[i]->attention->merge(&got.running, got.total, next, mixed, SIZE);
        expect(same_bits(&got, &wanted, sizeof got), sets[i], "merge", "", rise);
    }
}

void check_attention(const kernel_set *const *sets, int count) {
    static const int shapes[][2] = {{2, 1},   {32, 32}, {48, 2},  {64, 31}, {80, 3},
                                    {128, 4}, {64, 13}, {256, 6}, {512, 3}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        check_page(sets, count, (kv_types){KV_Q8, KV_Q4}, shapes[i][0], shapes[i][1], i == 6);
        check_page(sets, count, (kv_types){KV_Q4, KV_Q8}, shapes[i][0], shapes[i][1], i == 6);
    }
    for (int visible = 1; visible <= SPAN; visible += 15) check_softmax(sets, count, visible);
    check_halves(&KERNELS_SCALAR);
    for (int i = 0; i < count; i++) check_halves(sets[i]);
    static const int rises[] = {-1000, -2, 0, 3, 1000};
    for (size_t i = 0; i < COUNT_OF(rises); i++) check_merge(sets, count, rises[i]);
}

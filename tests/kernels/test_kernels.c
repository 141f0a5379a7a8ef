/* Holds the scalar kernels to double-precision arithmetic, and every other set to their bits.
 * Plain C, because it is also cross-built and run under qemu. Arguments name sets that must be
 * usable here. */
#include "../exact_activations.h"
#include "../random_blocks.h"
#include "checks.h"

#include "backends/cpu/dispatch.h"
#include "backends/cpu/strips.h"
#include "base/numbers.h"
#include "quant/codebooks.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

extern const kernel_set KERNELS_EMULATED_AVX512;

enum { MAX_COLUMNS = 768, ROW_LENGTH = 256 };

static uint64_t seed = 1;
static int passed, failed;
static const kernel_set *sets[8];
static int set_count;

void expect(bool holds, const kernel_set *set, const char *what, const char *type, int size) {
    if (!holds)
        printf("FAILED: %s%s: %s %s, size %d\n", set->name,
               set == &KERNELS_EMULATED_AVX512 ? " (emulated)" : "", what, type, size);
    *(holds ? &passed : &failed) += 1;
}

bool same_bits(const void *a, const void *b, size_t bytes) { return memcmp(a, b, bytes) == 0; }

typedef struct {
    weight_type type;
    int columns, rows;
    uint8_t file_rows[STRIP * MAX_COLUMNS * 4];
    _Alignas(64) uint8_t matrix[2 * STRIP * MAX_COLUMNS * 4]; /* its second strip is used */
    strip_place place;
    float x[TILE_ROWS][MAX_COLUMNS];
    input_group groups[MAX_COLUMNS / GROUP * TILE_ROWS];
} product_case;

/* How near a block comes to overflowing a sum: its largest codes and scales, all of one sign. */
static int strain(weight_type type, const uint8_t *bytes, int sign) {
    open_block block;
    block_open(type, bytes, &block);
    int total = 0;
    for (int i = 0; i < TYPE_INFO[type].block_values; i++)
        total += sign * block.code[i] * 64 + abs(block.group_scale[i / block.group_values]);
    return total;
}

/* No fixed byte gives every type its extremes, so this climbs to them, a byte at a time. */
static const uint8_t *extreme_block(weight_type type, int negative) {
    static uint8_t blocks[TYPE_COUNT][2][MAX_BLOCK_BYTES];
    static bool known[TYPE_COUNT][2];
    uint8_t *block = blocks[type][negative];
    int bytes = TYPE_INFO[type].block_bytes, best = INT32_MIN;
    if (known[type][negative]) return block;
    /* A codebook's index takes any byte, and its high bits change the choice: hence two rounds. */
    bool indexed = codebook_of(type).entries;
    for (int step = 0; step < (indexed ? 2 : 1) * bytes; step++)
        for (int i = 0; i < (indexed ? 256 : 8); i++) {
            uint8_t *byte = &block[bytes - 1 - step % bytes], before = *byte;
            *byte = (uint8_t)(indexed ? i : before ^ 128 >> i);
            int tried = strain(type, block, negative ? -1 : 1);
            if (tried >= best)
                best = tried;
            else
                *byte = before;
        }
    known[type][negative] = true;
    return block;
}

/* Random bytes, but the first outputs hold the extreme codes, to provoke overflow. */
static void fill_block(weight_type type, int output, uint8_t *block) {
    static const uint8_t extremes[] = {0xFF, 0x00, 0x80, 0x7F};
    int bytes = TYPE_INFO[type].block_bytes;
    for (int i = 0; i < bytes; i++)
        block[i] = output < 4 ? extremes[output] : (uint8_t)random_bits(&seed);
    if (output / 2 == 2 && !type_is_float(type))
        memcpy(block, extreme_block(type, output % 2), (size_t)bytes);
    put_floats(&seed, 1, type, block);
    if (type == TYPE_Q6_K && output == 1) memset(block + 192, 0x80, 16);
}

static void fill_case(product_case *test) {
    int blocks = test->columns / TYPE_INFO[test->type].block_values;
    for (int i = 0; i < STRIP * blocks; i++)
        fill_block(test->type, i / blocks, test->file_rows + i * TYPE_INFO[test->type].block_bytes);
    for (int r = 0; r < test->rows; r++)
        for (int k = 0; k < test->columns; k++)
            test->x[r][k] = r == 1 ? 3.0F : r == 2 ? -3.0F : r == 3 ? 0 : random_signed(&seed);
}

static void multiply(const kernel_set *set, product_case *test, float out[][STRIP]) {
    test->place = strip_find(set, test->type, test->columns, test->matrix, 2, 1);
    strip_pack(test->type, test->file_rows, test->columns, test->place);
    input_kind kind = input_kind_for(test->type);
    for (int r = 0; r < test->rows && kind != INPUT_FLOAT; r++)
        set->quantise(test->x[r], test->columns, kind, test->groups + r, (size_t)test->rows);
    const void *input = kind == INPUT_FLOAT ? (const void *)test->x : test->groups;
    set->product[test->type](&(strip_job){test->place.data, test->columns, test->rows, input,
                                          MAX_COLUMNS, out[0], STRIP, .ahead = 64,
                                          .plane_stride = test->place.plane_stride});
}

/* The input as the kernel saw it, or NAN if quantising moved it by more than half a step. */
static double input_seen(const product_case *test, int r, int k) {
    if (type_is_float(test->type)) return test->x[r][k];
    const input_group *group = &test->groups[k / GROUP * test->rows + r];
    double value = (double)group->scale * group->code[k % GROUP];
    return fabs(value - test->x[r][k]) <= 0.501 * 3 / 127 ? value : NAN;
}

static bool strip_is_lossless(const product_case *test) {
    int blocks = test->columns / TYPE_INFO[test->type].block_values;
    size_t bytes = (size_t)TYPE_INFO[test->type].block_bytes;
    for (int i = 0; i < STRIP * blocks; i++) {
        uint8_t block[MAX_BLOCK_BYTES];
        strip_read_block(test->type, test->place, i % blocks, i / blocks, block);
        if (!same_bits(block, test->file_rows + i * bytes, bytes)) return false;
    }
    return true;
}

static bool near_exact_product(const product_case *test, float out[][STRIP]) {
    for (int o = 0; o < STRIP; o++) {
        float weights[MAX_COLUMNS], unpacked[MAX_COLUMNS];
        size_t columns = (size_t)test->columns;
        blocks_decode(test->type, test->file_rows + o * type_bytes(test->type, columns), columns,
                      weights);
        strip_decode_row(test->type, test->place, test->columns, o, unpacked);
        if (!same_bits(weights, unpacked, columns * sizeof(float))) return false;
        for (int r = 0; r < test->rows; r++) {
            double sum = 0, size = 0;
            for (int k = 0; k < test->columns; k++) {
                double term = weights[k] * input_seen(test, r, k);
                sum += term;
                size += fabs(term);
            }
            if (!(fabs(out[r][o] - sum) <= 1e-5 * size)) return false;
        }
    }
    return true;
}

static void check_product(weight_type type, int columns, int rows) {
    static product_case test;
    test.type = type;
    test.columns = columns;
    test.rows = rows;
    fill_case(&test);
    float wanted[TILE_ROWS][STRIP], got[TILE_ROWS][STRIP];
    const char *name = TYPE_INFO[type].name;
    multiply(&KERNELS_SCALAR, &test, wanted);
    expect(strip_is_lossless(&test), &KERNELS_SCALAR, "strip", name, columns);
    expect(near_exact_product(&test, wanted), &KERNELS_SCALAR, "product", name, rows);
    for (int i = 0; i < set_count; i++) {
        memset(got, 0xFF, sizeof got);
        multiply(sets[i], &test, got);
        expect(same_bits(got, wanted, (size_t)rows * sizeof got[0]), sets[i], "product", name,
               rows);
    }
}

static void fill(float *values, int count, float range) {
    for (int i = 0; i < count; i++) values[i] = range * random_signed(&seed);
}

static void check_finish(activation activate, bool accumulate, float scale, int range) {
    enum { ROWS = 9, COUNT = ROWS * STRIP };
    float sums[COUNT], bias[STRIP], before[2 * COUNT], wanted[2 * COUNT], got[2 * COUNT];
    fill(sums, COUNT, (float)range);
    fill(bias, STRIP, 1);
    fill(before, 2 * COUNT, 1);
    finish_job job = {.sums = sums,
                      .rows = ROWS,
                      .bias = bias,
                      .activate = activate,
                      .scale = scale,
                      .accumulate = accumulate,
                      .out = memcpy(wanted, before, sizeof before),
                      .out_stride = 2 * STRIP};
    KERNELS_SCALAR.finish(&job);
    bool near = true;
    for (int i = 0; i < COUNT; i++) {
        int at = i / STRIP * 2 * STRIP + i % STRIP;
        double exact = scale * exact_activation(activate, sums[i] + bias[i % STRIP]) +
                       (accumulate ? before[at] : 0);
        near &= fabs(wanted[at] - exact) < 1e-6 * (1 + fabs(exact)) &&
                wanted[at + STRIP] == before[at + STRIP];
    }
    expect(near, &KERNELS_SCALAR, "finish", "", (int)activate);
    for (int i = 0; i < set_count; i++) {
        job.out = memcpy(got, before, sizeof before);
        sets[i]->finish(&job);
        expect(same_bits(got, wanted, sizeof got), sets[i], "finish", "", (int)activate);
    }
}

static void check_gate(gate_kind kind, int range) {
    float gate[ROW_LENGTH], up[ROW_LENGTH], wanted[ROW_LENGTH], got[ROW_LENGTH];
    fill(gate, ROW_LENGTH, (float)range);
    fill(up, ROW_LENGTH, 10);
    KERNELS_SCALAR.join_gate(kind, memcpy(wanted, gate, sizeof gate), up, ROW_LENGTH);
    /* The other kinds round the sigmoid's argument, which shows where the result is tiny. */
    double slack = kind == GATE_SILU ? 1e-29 : 1e-6;
    bool near = true;
    for (int i = 0; i < ROW_LENGTH; i++) {
        double exact = exact_gating(kind, gate[i], up[i]);
        near = near && fabs(wanted[i] - exact) <= 6e-7 * fabs(exact) + slack;
    }
    expect(near, &KERNELS_SCALAR, "gate", "", range);
    for (int i = 0; i < set_count; i++) {
        sets[i]->join_gate(kind, memcpy(got, gate, sizeof gate), up, ROW_LENGTH);
        expect(same_bits(got, wanted, sizeof got), sets[i], "gate", "", range);
    }
}

static void check_finishes(void) {
    for (activation activate = ACTIVATE_NONE; activate <= ACTIVATE_GELU_TANH; activate++)
        for (int range = 4; range <= 40000; range *= 10)
            for (int i = 0; i < 4; i++) check_finish(activate, i % 2, i / 2 ? 0.22F : 1, range);
    for (gate_kind kind = GATE_SILU; kind <= GATE_CLAMPED_SILU; kind++)
        for (int range = 1; range <= 100000; range *= 10) check_gate(kind, range);
}

enum { MAX_KEY_SIZE = 128 };

static bool near_exact_delta(const delta_job *job, const float *before) {
    for (int v = 0; v < STRIP; v++) {
        double recalled = 0, out = 0;
        for (int k = 0; k < job->key_size; k++)
            recalled += (double)job->decay * before[k * STRIP + v] * job->key[k];
        for (int k = 0; k < job->key_size; k++) {
            double next = (double)job->decay * before[k * STRIP + v] +
                          job->beta * (job->value[v] - recalled) * job->key[k];
            if (!(fabs(job->state[k * STRIP + v] - next) < 1e-5)) return false;
            out += next * job->query[k];
        }
        if (!(fabs(job->out[v] - out) < 1e-4)) return false;
    }
    return true;
}

static void check_delta(int key_size) {
    static float before[MAX_KEY_SIZE * STRIP], wanted[MAX_KEY_SIZE * STRIP],
        got[MAX_KEY_SIZE * STRIP];
    float query[MAX_KEY_SIZE], key[MAX_KEY_SIZE];
    delta_job job = {wanted, key_size, query, key, 0.9F, 0.6F, .ahead = before};
    for (int i = 0; i < MAX_KEY_SIZE * STRIP; i++) wanted[i] = before[i] = random_signed(&seed);
    for (int k = 0; k < key_size; k++)
        query[k] = random_signed(&seed), key[k] = random_signed(&seed);
    for (int v = 0; v < STRIP; v++) job.value[v] = random_signed(&seed);
    delta_job other = job;
    KERNELS_SCALAR.delta(&job);
    expect(near_exact_delta(&job, before), &KERNELS_SCALAR, "delta", "", key_size);
    for (int i = 0; i < set_count; i++) {
        other.state = memcpy(got, before, sizeof got);
        sets[i]->delta(&other);
        expect(same_bits(got, wanted, sizeof got) && same_bits(other.out, job.out, sizeof job.out),
               sets[i], "delta", "", key_size);
    }
}

int main(int argc, char **argv) {
    bough_error error;
    for (int i = 1; i < argc; i++)
        expect(kernels_choose(argv[i], &error) != NULL, &KERNELS_SCALAR, "cannot use", argv[i], 0);
    for (; kernels_usable(set_count) != &KERNELS_SCALAR; set_count++) {
        sets[set_count] = kernels_usable(set_count);
        printf("testing %s\n", sets[set_count]->name);
    }
    puts("testing avx512, emulated");
    sets[set_count++] = &KERNELS_EMULATED_AVX512;

    static const int row_counts[] = {1, 2, 3, 4, 5, 6, 7, 8, 13, 31, 32};
    for (weight_type type = 0; type < TYPE_COUNT; type++) {
        int values = TYPE_INFO[type].block_values;
        for (size_t i = 0; i < COUNT_OF(row_counts); i++)
            check_product(type, i % 2 ? values : values == 1 ? 301 : MAX_COLUMNS, row_counts[i]);
    }
    check_finishes();
    for (int size = 2; size <= MAX_KEY_SIZE; size *= 8) check_delta(size);
    check_attention(sets, set_count);
    check_encoder_kernels(sets, set_count);
    printf("kernels: %d passed, %d failed\n", passed, failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

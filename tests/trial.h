/* A trial is a few steps that read matrices of random weights, and the rows that they start from.
 */
#pragma once

#include "made_plan.h"
#include "random_blocks.h"

enum { ROWS = 75 };

/* Two ways to divide the rows into passes. */
static const int AT_ONCE[] = {ROWS}, IN_PIECES[] = {33, 19, 9, 8, 3, 2, 1};

typedef struct trial {
    made_plan made;
    const struct trial *lender;
    bough_token tokens[ROWS];    /* a row with a negative one brings its own embedding */
    float *before[BUFFER_COUNT]; /* [ROWS][width] */
} trial;

static uint64_t seed = 1;

static inline void fill_block(weight_type type, float most, uint8_t *block) {
    for (int i = 0; i < TYPE_INFO[type].block_bytes; i++) block[i] = (uint8_t)random_bits(&seed);
    put_floats(&seed, most, type, block);
}

/* Its outputs are about as large as its inputs. */
static inline weight_id add_matrices(trial *self, weight_type type, int count, int rows,
                                     int columns) {
    weight_id id = add_weight(&self->made, type, count, rows, columns);
    int values = TYPE_INFO[type].block_values, samples = 16;
    uint8_t *bytes = self->made.tensors[id - 1].bytes;
    float decoded[MAX_BLOCK_VALUES], squares = 0;
    for (int i = 0; i < samples; i++) {
        fill_block(type, 1, bytes);
        blocks_decode(type, bytes, (size_t)values, decoded);
        for (int at = 0; at < values; at++) squares += decoded[at] * decoded[at];
    }
    float most = 1 / sqrtf(squares / (float)(samples * values) * (float)columns);
    for (size_t at = 0; at < (size_t)count * rows * columns; at += (size_t)values)
        fill_block(type, most, bytes + type_bytes(type, at));
    return id;
}

/* Powers of two. */
static inline weight_id add_vector(trial *self, int width) {
    weight_id id = add_weight(&self->made, TYPE_F32, 0, 1, width);
    for (int i = 0; i < width; i++)
        ((float *)self->made.tensors[id - 1].bytes)[i] =
            ldexpf(random_below(&seed, 2) ? 1 : -1, random_below(&seed, 3) - 1);
    return id;
}

/* Times the norm's weights, the values lose nothing in 8 bits, however many share a scale. The CPU
 * and the device must then agree as closely as floats allow. The last row is all zero. */
static inline void add_buffer(trial *self, buffer_id id, int width, weight_id norm) {
    const float *weights = norm ? (const float *)self->made.tensors[norm - 1].bytes : NULL;
    self->made.model.widths[id] = width;
    self->before[id] = allocate((size_t)ROWS * width, sizeof(float));
    for (int i = 0; i < (ROWS - 1) * width; i++) {
        int row = i / width, column = i % width;
        int code = column % 32 == row % 32 % (width % 32 ? 1 : 32) ? 127 - row % 2 * 254
                                                                   : random_below(&seed, 255) - 127;
        self->before[id][i] =
            ldexpf((float)code, -5 - (row + column / 256) % 3) / (weights ? weights[column] : 1);
    }
}

static inline project_step *add_projection(trial *self, step_kind kind, buffer_id in,
                                           weight_id norm) {
    return &add_step(&self->made, (step){kind, .project = {in, norm}})->project;
}

static inline product *add_product(trial *self, project_step *to, weight_type type, buffer_id out) {
    const int *widths = self->made.model.widths;
    to->products[to->count] =
        (product){add_matrices(self, type, 1, widths[out], widths[to->in]), .out = out};
    return &to->products[to->count++];
}

static inline trial *trial_open(void) {
    trial *self = allocate(1, sizeof *self);
    self->made.model = (plan){self->made.steps, self->made.weights, .norm_epsilon = 1e-2F};
    return self;
}

static inline void trial_close(trial *self) {
    free_weights(&self->made);
    for (int i = 0; i < BUFFER_COUNT; i++) free(self->before[i]);
    free(self);
}

static inline size_t row_bytes(const trial *self, int id) {
    return self->made.model.widths[id] * sizeof(float);
}

typedef struct {
    float *buffers[BUFFER_COUNT];
    int dispatches; /* of the last pass */
} outcome;

static inline outcome blank_outcome(const trial *self) {
    outcome result = {0};
    for (int id = 0; id < BUFFER_COUNT; id++)
        result.buffers[id] = allocate(ROWS, row_bytes(self, id));
    return result;
}

static inline void free_outcome(outcome *result) {
    for (int id = 0; id < BUFFER_COUNT; id++) free(result->buffers[id]);
}

static inline void need_same(const trial *self, const outcome *one, outcome other,
                             const char *when) {
    for (int id = 0; id < BUFFER_COUNT; id++)
        need(!memcmp(one->buffers[id], other.buffers[id], ROWS * row_bytes(self, id)) ||
             FAIL(&failure, BOUGH_INVALID, "buffer %d has other bits %s", id, when));
    free_outcome(&other);
}

/* Rounds up to whole blocks of all the types. */
static inline int whole_blocks(const weight_type *types, int columns) {
    for (int i = 0; i < MAX_PRODUCTS; i++)
        columns = ROUND_UP(columns, TYPE_INFO[types[i]].block_values);
    return columns;
}

static inline void add_embedding(trial *self, embed_step embed, int vocabulary) {
    add_step(&self->made, (step){STEP_EMBED, .embed = embed});
    for (int i = 0; i < ROWS; i++) self->tokens[i] = vocabulary - 1 - i * 7 % vocabulary;
}

/* Returns how many there are, with commas between. The last one fills the other places. */
static inline int read_types(const char *names, weight_type types[MAX_PRODUCTS]) {
    int count = 1;
    for (int i = 0; i < MAX_PRODUCTS; i++) {
        size_t length = strcspn(names, ",");
        weight_type type = 0;
        while (type < TYPE_COUNT && (strlen(TYPE_INFO[type].name) != length ||
                                     strncmp(TYPE_INFO[type].name, names, length) != 0))
            type++;
        need(type < TYPE_COUNT || FAIL(&failure, BOUGH_INVALID, "no such type: %s", names));
        types[i] = type;
        if (!names[length]) continue;
        names += length + 1;
        count++;
    }
    return MIN(count, MAX_PRODUCTS);
}

static inline bool starts(const char *word, const char *start) {
    return strncmp(word, start, strlen(start)) == 0;
}

/* kv_groups DEPTH LAYER...: holds a plan whose attention layers differ to a reference in double
 * precision. A LAYER is HEADS,KV_HEADS,KEY_SIZE,VALUE_SIZE,WINDOW,IN_RING,ROTATED,BASE,SCALE, where
 * RoPE turns ROTATED dimensions, and SCALE multiplies the usual one.
 *
 * Every layer reads the row's embedding and hands its output out in the hidden states. One sequence
 * is prefilled to DEPTH. Then it and another grow by random chains and trees, and now and then move
 * to other pages and states. A second such schedule must give the same bits. Prints the worst
 * layer's RMS error, as a share of its RMS output, and what was covered. */
#include "../devices.h"
#include "../kv_types.h"
#include "../made_plan.h"
#include "../random.h"

#include "plan/attention.h"

enum { HIDDEN = 32, MOST_LAYERS = 10, GROWTH = 90, SEQUENCES = 2, SEQUENCE_PAGES = 16 };
enum { QUERY, KEY, VALUE, GATE, INPUTS };
enum { DECOY = -1 };

/* The reference reads this, and not the plan's groups. */
typedef struct {
    int heads, kv_heads, key_size, value_size, window, in_ring, rotated, base, scale;
    bool normed_and_gated;
    weight_id matrices[INPUTS], norms[2], output;
    double *inputs[SEQUENCES][INPUTS]; /* [position][head][dimension] */
    double squared_error, squares;
} layer;

static made_plan made;
static layer layers[MOST_LAYERS];
static int layer_count, lengths[SEQUENCES];
static float embeddings[SEQUENCES][SEQUENCE_PAGES * PAGE_TOKENS][HIDDEN];
static uint64_t seed = 1;

static int heads_of(const layer *self, int input) {
    return input == KEY || input == VALUE ? self->kv_heads : self->heads;
}

static int size_of(const layer *self, int input) {
    return input <= KEY ? self->key_size : self->value_size;
}

static int width_of(const layer *self, int input) {
    return heads_of(self, input) * size_of(self, input);
}

static float *values_of(weight_id id) { return (float *)made.tensors[id - 1].bytes; }

/* ---- The plan ---- */

static weight_id add_random(int matrices, int rows, int columns, float middle) {
    weight_id id = add_weight(&made, TYPE_F32, matrices, rows, columns);
    for (int i = 0; i < rows * columns; i++) values_of(id)[i] = middle + random_signed(&seed) / 2;
    return id;
}

static void read_layer(layer *self, char *text) {
    int *fields[] = {&self->heads,      &self->kv_heads, &self->key_size,
                     &self->value_size, &self->window,   &self->in_ring,
                     &self->rotated,    &self->base,     &self->scale};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = (int)strtol(text + (i > 0), &text, 10);
}

static attend_step join_group(const layer *self) {
    rope_config rope = {self->rotated, .scale = 1};
    for (int j = 0; j < self->rotated / 2; j++)
        rope.frequency[j] = (float)pow(self->base, -2.0 * j / self->rotated);
    const kv_group shape = {0,
                            self->heads,
                            self->kv_heads,
                            self->key_size,
                            self->value_size,
                            self->window,
                            self->in_ring,
                            .scale = (float)(self->scale / sqrt(self->key_size))};
    attend_step attend = {0};
    need(plan_add_attention(&made.model, shape, self->rotated ? &rope : NULL, &attend, &failure));
    return attend;
}

static void add_layer(char *text) {
    static const buffer_id BUFFERS[] = {BUFFER_QUERY, BUFFER_KEY, BUFFER_VALUE, BUFFER_ATTEND_GATE};
    layer *self = &layers[layer_count];
    read_layer(self, text);
    attend_step attend = join_group(self);
    attend.gated = self->normed_and_gated = layer_count % 2;
    if (self->normed_and_gated) {
        attend.query_norm = self->norms[QUERY] = add_random(0, 1, self->key_size, 1);
        attend.key_norm = self->norms[KEY] = add_random(0, 1, self->key_size, 1);
    }
    project_step inputs = {BUFFER_RESIDUAL, .count = INPUTS};
    for (int i = 0; i < INPUTS; i++) {
        self->matrices[i] = add_random(1, width_of(self, i), HIDDEN, 0);
        inputs.products[i] = (product){self->matrices[i], .out = BUFFERS[i]};
    }
    self->output = add_random(1, HIDDEN, width_of(self, GATE), 0);
    const project_step output = {BUFFER_ATTENDED, .count = 1,
                                 .products = {{self->output, .out = BUFFER_BRANCH}}};
    add_step(&made, (step){STEP_PROJECT, .project = inputs, .layer = layer_count});
    add_step(&made, (step){STEP_ATTEND, .attend = attend, .layer = layer_count});
    add_step(&made, (step){STEP_PROJECT, .project = output, .layer = layer_count});
    add_step(&made,
             (step){STEP_COPY, .copy = {BUFFER_BRANCH, BUFFER_HIDDEN_STATES, layer_count * HIDDEN},
                    .layer = layer_count});
    layer_count++;
}

static void make_plan(char **texts) {
    made.model = (plan){made.steps, made.weights, .norm_epsilon = 1e-2F};
    add_step(&made, (step){STEP_EMBED, .layer = -1});
    for (; *texts && layer_count < MOST_LAYERS; texts++) add_layer(*texts);
    const project_step head = {
        BUFFER_RESIDUAL, .count = 1,
        .products = {{add_random(1, HIDDEN, HIDDEN, 0), .out = BUFFER_LOGITS}}};
    add_step(&made, (step){STEP_SELECT, .selected = BUFFER_RESIDUAL, .layer = -1});
    add_step(&made, (step){STEP_PROJECT, .project = head, .layer = -1});
    int *widths = made.model.widths;
    widths[BUFFER_RESIDUAL] = widths[BUFFER_BRANCH] = widths[BUFFER_LOGITS] = HIDDEN;
    widths[BUFFER_HIDDEN_STATES] = layer_count * HIDDEN;
    set_kv_types(&made.model);
}

/* ---- The reference ---- */

static double dot(const double *one, const double *other, int size) {
    double sum = 0;
    for (int d = 0; d < size; d++) sum += one[d] * other[d];
    return sum;
}

static void norm_and_rotate(const layer *self, int input, int position, double *head) {
    int size = self->key_size, pairs = self->rotated / 2;
    double rms = sqrt(dot(head, head, size) / size + made.model.norm_epsilon);
    for (int d = 0; self->normed_and_gated && d < size; d++)
        head[d] *= values_of(self->norms[input])[d] / rms;
    for (int j = 0; j < pairs; j++) {
        double angle = position / pow(self->base, (double)j / pairs), x = head[j],
               y = head[pairs + j];
        head[j] = x * cos(angle) - y * sin(angle);
        head[pairs + j] = y * cos(angle) + x * sin(angle);
    }
}

/* A head of a row's query, key, value or gate. A row's heads are computed when first asked for. */
static const double *head_at(layer *self, int sequence, int input, int position, int head) {
    int width = width_of(self, input), size = size_of(self, input);
    double **all = &self->inputs[sequence][input];
    if (!*all) *all = allocate((size_t)lengths[sequence], (size_t)width * sizeof(double));
    double *row = *all + position * width;
    if (row[0] != 0) return row + head * size;
    const float *matrix = values_of(self->matrices[input]), *x = embeddings[sequence][position];
    for (int o = 0; o < width; o++)
        for (int i = 0; i < HIDDEN; i++) row[o] += (double)matrix[o * HIDDEN + i] * x[i];
    for (int at = 0; input <= KEY && at < width; at += size)
        norm_and_rotate(self, input, position, row + at);
    return row + head * size;
}

/* Adds one query head's part of the layer's output. */
static void add_head(layer *self, int sequence, int position, int head, double *out) {
    int kv_head = head / (self->heads / self->kv_heads), size = self->value_size;
    const double *query = head_at(self, sequence, QUERY, position, head);
    double mixed[MAX_HEAD_SIZE] = {0}, sum = 0;
    for (int at = self->window ? MAX(position + 1 - self->window, 0) : 0; at <= position; at++) {
        double score = dot(query, head_at(self, sequence, KEY, at, kv_head), self->key_size);
        double weight = exp(score * self->scale / sqrt(self->key_size));
        const double *value = head_at(self, sequence, VALUE, at, kv_head);
        for (int d = 0; d < size; d++) mixed[d] += weight * value[d];
        sum += weight;
    }
    const double *gate = head_at(self, sequence, GATE, position, head);
    const float *matrix = values_of(self->output) + head * size;
    for (int d = 0; d < size; d++) {
        double attended = mixed[d] / sum / (self->normed_and_gated ? 1 + exp(-gate[d]) : 1);
        for (int o = 0; o < HIDDEN; o++) out[o] += matrix[o * self->heads * size + d] * attended;
    }
}

static void compare(layer *self, int sequence, int position, const float *found) {
    double expected[HIDDEN] = {0};
    for (int head = 0; head < self->heads; head++)
        add_head(self, sequence, position, head, expected);
    self->squares += dot(expected, expected, HIDDEN);
    for (int o = 0; o < HIDDEN; o++) self->squared_error += pow(found[o] - expected[o], 2);
}

/* ---- Schedules ---- */

typedef struct {
    backend *device;
    bool repeats; /* an earlier schedule has left its results */
    batch_sequence sequences[SEQUENCES];
    int32_t pages[SEQUENCES][SEQUENCE_PAGES];
    batch_row rows[MAX_BATCH_ROWS];
    int positions[MAX_BATCH_ROWS]; /* on the true path, or DECOY */
    int row_count, kept[SEQUENCES];
} schedule;

static float results[SEQUENCES][SEQUENCE_PAGES * PAGE_TOKENS][MOST_LAYERS * HIDDEN];
static int repeated, decoys, moves;

/* In a tree, a decoy precedes about half of the true rows, whose slots are then not their
 * positions. The commit may leave out the last of them. */
static void add_rows(schedule *run, int s, int count, bool tree) {
    int from = run->sequences[s].length, tip = -1;
    run->sequences[s].settled = !tree;
    for (int position = from; position < MIN(from + count, lengths[s]); position++) {
        if (tree && random_below(&seed, 2)) {
            run->positions[run->row_count] = DECOY;
            run->rows[run->row_count++] =
                (batch_row){0, s, tip, .embedding = embeddings[!s][decoys++ % GROWTH]};
        }
        run->rows[run->row_count] = (batch_row){0, s, tip, .embedding = embeddings[s][position]};
        run->positions[tip = run->row_count++] = position;
        if (!tree || position == from || random_below(&seed, 4)) run->kept[s] = tip;
    }
}

static void take_result(const schedule *run, int row) {
    size_t width = (size_t)layer_count * HIDDEN;
    const float *found = run->device->hidden_states + (size_t)row * width;
    int s = run->rows[row].sequence, position = run->positions[row];
    if (!run->repeats) memcpy(results[s][position], found, width * sizeof *found);
    need(memcmp(results[s][position], found, width * sizeof *found) == 0 ||
         FAIL(&failure, BOUGH_INVALID, "sequence %d has other bits at %d", s, position));
    repeated += run->repeats;
}

static void run_pass(schedule *run) {
    const batch work = {run->rows, run->row_count, run->sequences, SEQUENCES};
    need(run->device->run(run->device, &work, &failure));
    for (int row = 0; row < run->row_count; row++)
        if (run->positions[row] != DECOY) take_result(run, row);
    for (int s = 0; s < SEQUENCES; run->kept[s++] = -1) {
        if (run->kept[s] < 0) continue;
        run->device->commit(run->device, &work, run->kept[s]);
        run->sequences[s].length = run->positions[run->kept[s]] + 1;
    }
    run->row_count = 0;
}

/* Moves a page or a state to its twin, and leaves zeros behind. Returns the twin's number. */
static int move_to_twin(backend *device, void (*carry)(backend *, int, transfer *), size_t size,
                        int from) {
    uint8_t *bytes = allocate(2, size);
    carry(device, from, &(transfer){bytes, 0, size});
    carry(device, from, &(transfer){bytes + size, 0, size, true});
    carry(device, from ^ 1, &(transfer){bytes, 0, size, true});
    free(bytes);
    return from ^ 1;
}

static void move_sequence(schedule *run, int s) {
    backend *device = run->device;
    batch_sequence *sequence = &run->sequences[s];
    sequence->state =
        move_to_twin(device, device->transfer_state, device->state_bytes, sequence->state);
    for (int i = 0; i < DIVIDE_UP(sequence->length, PAGE_TOKENS); i++)
        run->pages[s][i] =
            move_to_twin(device, device->transfer_page, device->page_bytes, run->pages[s][i]);
    moves++;
}

static void run_schedule(backend *device, int depth, bool repeats) {
    static schedule run;
    run = (schedule){device, repeats, .kept = {-1, -1}};
    need(device->reserve(device, 2 * SEQUENCES * SEQUENCE_PAGES, 2 * SEQUENCES, &failure));
    for (int s = 0; s < SEQUENCES; s++) {
        for (int i = 0; i < SEQUENCE_PAGES; i++)
            run.pages[s][i] = 2 * (i * 7 % SEQUENCE_PAGES * SEQUENCES + s);
        run.sequences[s] = (batch_sequence){0, run.pages[s], 2 * s};
    }
    for (int left; (left = depth - run.sequences[0].length) > 0; run_pass(&run))
        add_rows(&run, 0, MIN(left, repeats ? 200 : MAX_BATCH_ROWS), false);
    for (int pass = 0; run.sequences[0].length < lengths[0] || run.sequences[1].length < lengths[1];
         pass++) {
        bool alone = pass % 3 == 0;
        for (int s = 0; s < SEQUENCES; s++)
            add_rows(&run, s, alone ? 1 : 10 + random_below(&seed, 10),
                     !alone && random_below(&seed, 4));
        run_pass(&run);
        if (pass % 2) move_sequence(&run, pass / 2 % SEQUENCES);
    }
}

/* Compares every fifth row after the prefill, and a few within it. */
static double worst_error(int depth) {
    double worst = 0;
    for (int i = 0; i < layer_count; i++) {
        for (int s = 0; s < SEQUENCES; s++) {
            for (int at = 0; at < lengths[s]; at += s == 0 && at < depth - 100 ? 97 : 5)
                compare(&layers[i], s, at, results[s][at] + i * HIDDEN);
            for (int input = 0; input < INPUTS; input++) free(layers[i].inputs[s][input]);
        }
        double error = sqrt(layers[i].squared_error / layers[i].squares);
        worst = isfinite(error) ? MAX(worst, error) : 1e9;
    }
    return worst;
}

int main(int count, char **arguments) {
    int depth = count > 2 ? (int)strtol(arguments[1], NULL, 10) : -1;
    if (depth < 0 || depth + 2 * GROWTH > SEQUENCE_PAGES * PAGE_TOKENS) return EXIT_FAILURE;
    make_plan(arguments + 2);
    for (int s = 0; s < SEQUENCES; s++) {
        lengths[s] = (s ? 0 : depth) + GROWTH;
        for (int at = 0; at < lengths[s]; at++)
            for (int i = 0; i < HIDDEN; i++) embeddings[s][at][i] = random_signed(&seed);
    }
    backend *device = open_named(named_device(), &made.model, 2, &failure);
    need(device);
    run_schedule(device, depth, false);
    run_schedule(device, depth, true);
    need(backend_works(device, &failure));
    printf("{\"error\": %g, \"groups\": %d, \"ropes\": %d, \"page_bytes\": %zu, \"repeated\": %d, "
           "\"decoys\": %d, \"moves\": %d}\n",
           worst_error(depth), made.model.group_count, made.model.rope_count,
           (size_t)device->page_bytes, repeated, decoys, moves);
    device->close(device);
    free_weights(&made);
    return EXIT_SUCCESS;
}

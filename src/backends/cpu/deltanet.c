/* Each row's inputs to the recurrence are recorded on a tape. A settled sequence, whose rows will
 * all be committed, then advances its state in place. A draft tree works on a copy of one slab of
 * the state at a time, and the commit replays the accepted path from the tape. The arithmetic is
 * the same either way, and no row needs a state of its own. */
#include "backends/cpu/deltanet.h"

#include "backends/cpu/norm.h"

#include <string.h>

/* For the L2 norm; fixed by the model, not by its config. */
static const float UNIT_EPSILON = 1e-6F;

enum {
    ROWS_AHEAD = 2,
    GATED_ROWS = 16, /* in one task, when the gates have a loop of their own */
};

/* Sizes are in floats. */
struct deltanet_state {
    recurrent_config shape;
    int layers, channels;
    int slabs; /* in each value head's state; each is [key_size][STRIP] */
    size_t slab_size;
    /* For each sequence and layer: every head's slabs, then the last conv_width - 1 rows of
     * BUFFER_CONV_INPUT, each at its position modulo that number. */
    size_t layer_size;
    region states;
    /* For each layer and row: the convolved channels, each head's decay and beta, and the channels
     * before the convolution. After the tape comes a scratch slab for each worker. */
    size_t entry_size;
    region tape;
};

typedef struct {
    const executor *cpu;
    const deltanet_state *state;
    const deltanet_step *step; /* NULL in a commit */
    int layer;
    int parts; /* the tasks that tape one key head of a row: 1 or 2 */
} layer_job;

static float *layer_state(const layer_job *job, int row) {
    size_t place = (size_t)row_sequence(job->cpu, row)->state * (size_t)job->state->layers;
    return (float *)job->state->states.data + (place + (size_t)job->layer) * job->state->layer_size;
}

static float *slab_at(const layer_job *job, int row, int head, int slab) {
    return layer_state(job, row) +
           (size_t)(head * job->state->slabs + slab) * job->state->slab_size;
}

static float *history_at(const layer_job *job, int row, int position) {
    const recurrent_config *shape = &job->state->shape;
    return slab_at(job, row, shape->value_heads, 0) +
           (size_t)(position % (shape->conv_width - 1)) * (size_t)job->state->channels;
}

/* A settled row's entry is never replayed, so all layers reuse the first layer's entry. */
static float *tape_entry(const layer_job *job, int row) {
    int layer = row_sequence(job->cpu, row)->settled ? 0 : job->layer;
    return (float *)job->state->tape.data +
           (size_t)(layer * MAX_BATCH_ROWS + row) * job->state->entry_size;
}

static float *taped_gates(const layer_job *job, int row, int head) {
    return tape_entry(job, row) + job->state->channels + 2 * head;
}

static float *taped_inputs(const layer_job *job, int row) {
    return taped_gates(job, row, job->state->shape.value_heads);
}

static float *recurred(const layer_job *job, int row, int head) {
    return buffer_row(job->cpu, BUFFER_RECURRED, row) + head * job->state->shape.value_size;
}

/* ---- Before the recurrence ---- */

/* out = silu(the causal convolution of channels [first, first + count) along the row's path) */
static void convolve(const layer_job *job, int row, int first, int count, float *out) {
    const executor *cpu = job->cpu;
    float sums[MAX_HEAD_SIZE], ones[MAX_HEAD_SIZE];
    int padded = ROUND_UP(count, STRIP), position = cpu->places[row].position, from = row;
    memset(sums, 0, (size_t)padded * sizeof *sums);
    for (int i = 0; i < padded; i++) ones[i] = 1;
    for (int tap = job->state->shape.conv_width - 1; tap >= 0 && position >= 0; tap--, position--) {
        const float *weights = weight_vector(&cpu->weights, job->step->convolution) +
                               tap * job->state->channels + first;
        const float *in =
            from >= 0 ? buffer_row(cpu, BUFFER_CONV_INPUT, from) : history_at(job, row, position);
        for (int i = 0; i < count; i++) sums[i] += weights[i] * in[first + i];
        if (from >= 0) from = cpu->work->rows[from].parent;
    }
    cpu->kernels->join_gate(GATE_SILU, sums, ones, padded);
    memcpy(out, sums, (size_t)count * sizeof *out);
}

static void tape_unit_head(const layer_job *job, int row, int head, float length) {
    int size = job->state->shape.key_size;
    float *values = tape_entry(job, row) + head * size;
    convolve(job, row, head * size, size, values);
    float scale = length / sqrtf(sum_of_squares(values, size) + UNIT_EPSILON);
    for (int i = 0; i < size; i++) values[i] *= scale;
}

static int value_channel(const recurrent_config *shape, int head) {
    return 2 * shape->key_heads * shape->key_size + head * shape->value_size;
}

static void tape_value_head(const layer_job *job, int row, int head) {
    const executor *cpu = job->cpu;
    int first = value_channel(&job->state->shape, head);
    convolve(job, row, first, job->state->shape.value_size, tape_entry(job, row) + first);
    float x = buffer_row(cpu, BUFFER_DECAY, row)[head] +
              weight_vector(&cpu->weights, job->step->rate_bias)[head];
    float softplus = x > 20 ? x : log1pf(expf(x)), *gates = taped_gates(job, row, head);
    gates[0] = expf(weight_vector(&cpu->weights, job->step->rate)[head] * softplus);
    gates[1] = sigmoid(buffer_row(cpu, BUFFER_BETA, row)[head]);
}

/* Copies share number `share` of a row's channels, so that no task has to copy them all. */
static void copy_channels(const layer_job *job, float *to, const float *from, int share,
                          int shares) {
    size_t channels = (size_t)job->state->channels, first = channels * share / shares;
    memcpy(to + first, from + first, (channels * (share + 1) / shares - first) * sizeof *to);
}

/* Records one key head of one row on the tape, with its share of the value heads. Those are the
 * second part, if there are two. */
static void tape_heads(void *context, int index, int worker) {
    (void)worker;
    const layer_job *job = context;
    const recurrent_config *shape = &job->state->shape;
    int part = index % job->parts, head = index / job->parts % shape->key_heads;
    int row = index / job->parts / shape->key_heads, ratio = shape->value_heads / shape->key_heads;
    if (part == job->parts - 1)
        for (int i = 0; i < ratio; i++) tape_value_head(job, row, head * ratio + i);
    if (part > 0) return;
    tape_unit_head(job, row, head, 1 / sqrtf((float)shape->key_size));
    tape_unit_head(job, row, shape->key_heads + head, 1);
    if (!row_sequence(job->cpu, row)->settled)
        copy_channels(job, taped_inputs(job, row), buffer_row(job->cpu, BUFFER_CONV_INPUT, row),
                      head, shape->key_heads);
}

/* ---- The recurrence ---- */

static int slab_width(const deltanet_state *state, int slab) {
    return MIN(STRIP, state->shape.value_size - slab * STRIP);
}

static int key_channel(const recurrent_config *shape, int head) {
    int ratio = shape->value_heads / shape->key_heads;
    return (shape->tiled ? head % shape->key_heads : head / ratio) * shape->key_size;
}

/* A whole slab's width is a constant, so its memcpy is inlined. */
static void copy_share(float *to, const float *from, int width) {
    if (width == STRIP)
        memcpy(to, from, STRIP * sizeof *to);
    else
        memcpy(to, from, (size_t)width * sizeof *to);
}

static void prefetch_floats(const float *values, int count) {
    for (int i = 0; i < count; i += 16) __builtin_prefetch(values + i);
}

/* Rows are whole memory pages apart, so the hardware prefetcher does not find them. */
static void prefetch_row(const layer_job *job, int row, int head, int slab) {
    const recurrent_config *shape = &job->state->shape;
    const float *entry = tape_entry(job, row), *query = entry + key_channel(shape, head);
    prefetch_floats(query, shape->key_size);
    prefetch_floats(query + shape->key_heads * shape->key_size, shape->key_size);
    prefetch_floats(entry + value_channel(shape, head) + slab * STRIP, STRIP);
    prefetch_floats(taped_gates(job, row, head), 2);
    prefetch_floats(recurred(job, row, head) + slab * STRIP, STRIP);
}

/* Advances work->state, a slab of `head`, by one taped row. */
static void advance(const layer_job *job, int row, int head, int slab, delta_job *work) {
    const recurrent_config *shape = &job->state->shape;
    const float *entry = tape_entry(job, row), *gates = taped_gates(job, row, head);
    work->key_size = shape->key_size;
    work->query = entry + key_channel(shape, head);
    work->key = work->query + shape->key_heads * shape->key_size;
    work->decay = gates[0];
    work->beta = gates[1];
    copy_share(work->value, entry + value_channel(shape, head) + slab * STRIP,
               slab_width(job->state, slab));
    job->cpu->kernels->delta(work);
}

/* Makes work->state a copy of the committed slab, advanced to just before `row`. */
static void branch_at(const layer_job *job, int row, int head, int slab, delta_job *work) {
    int path[MAX_BATCH_ROWS], count = path_to(job->cpu, row, path);
    memcpy(work->state, slab_at(job, row, head, slab), job->state->slab_size * sizeof(float));
    for (int i = 0; i < count - 1; i++) advance(job, path[i], head, slab, work);
}

static void run_slab(const layer_job *job, const row_run *run, int head, int slab, int worker) {
    const deltanet_state *state = job->state;
    float *committed = slab_at(job, run->first, head, slab);
    float *spare = (float *)state->tape.data + (size_t)worker * state->slab_size +
                   (size_t)state->layers * MAX_BATCH_ROWS * state->entry_size;
    bool settled = run->sequence->settled;
    if (run->sequence->length == 0) memset(committed, 0, state->slab_size * sizeof(float));
    delta_job work = {settled ? committed : spare};
    for (int row = run->first; row < run->end; row++) {
        if (row + ROWS_AHEAD < run->end) prefetch_row(job, row + ROWS_AHEAD, head, slab);
        work.ahead = row == run->end - 1 ? committed + state->slab_size : work.state;
        if (!settled && (row == run->first || job->cpu->work->rows[row].parent != row - 1))
            branch_at(job, row, head, slab, &work);
        advance(job, row, head, slab, &work);
        copy_share(recurred(job, row, head) + slab * STRIP, work.out, slab_width(state, slab));
    }
}

/* out = norm(out) * silu(gate) */
static void gate_head(const layer_job *job, int row, int head) {
    const executor *cpu = job->cpu;
    int size = job->state->shape.value_size, padded = ROUND_UP(size, STRIP);
    float gate[MAX_HEAD_SIZE], normed[MAX_HEAD_SIZE];
    float *out = recurred(job, row, head);
    memcpy(gate, buffer_row(cpu, BUFFER_DELTANET_GATE, row) + head * size,
           (size_t)size * sizeof *gate);
    rms_norm(out, weight_vector(&cpu->weights, job->step->norm), size, cpu->model->norm_epsilon,
             normed);
    for (int i = size; i < padded; i++) gate[i] = normed[i] = 0;
    cpu->kernels->join_gate(GATE_SILU, gate, normed, padded);
    memcpy(out, gate, (size_t)size * sizeof *out);
}

/* Keeps a value head's share of a row's inputs for later convolutions. */
static void remember(const layer_job *job, int row, int head, const float *inputs) {
    copy_channels(job, history_at(job, row, job->cpu->places[row].position), inputs, head,
                  job->state->shape.value_heads);
}

static void remember_run(const layer_job *job, const row_run *run, int head) {
    if (!run->sequence->settled) return;
    int first = MAX(run->first, run->end - (job->state->shape.conv_width - 1));
    for (int row = first; row < run->end; row++)
        remember(job, row, head, buffer_row(job->cpu, BUFFER_CONV_INPUT, row));
}

static void gate_rows(const layer_job *job, int first, int end, int head) {
    int size = job->state->shape.value_size;
    for (int row = first; row < end; row++) {
        int ahead = MIN(row + 2 * ROWS_AHEAD, end - 1);
        prefetch_floats(buffer_row(job->cpu, BUFFER_DELTANET_GATE, ahead) + head * size, size);
        gate_head(job, row, head);
    }
}

/* Runs the recurrence and the gate for one value head of one sequence. */
static void whole_head(void *context, int index, int worker) {
    const layer_job *job = context;
    const row_run *run = &job->cpu->runs[index / job->state->shape.value_heads];
    int head = index % job->state->shape.value_heads;
    for (int slab = 0; slab < job->state->slabs; slab++) run_slab(job, run, head, slab, worker);
    gate_rows(job, run->first, run->end, head);
    remember_run(job, run, head);
}

/* Sequences vary fastest, so that a long one falls to every worker. */
static void one_slab(void *context, int index, int worker) {
    const layer_job *job = context;
    int runs = job->cpu->run_count, slabs = job->state->slabs;
    const row_run *run = &job->cpu->runs[index % runs];
    int head = index / runs / slabs, slab = index / runs % slabs;
    run_slab(job, run, head, slab, worker);
    if (slab == 0) remember_run(job, run, head);
}

static void gate_some_rows(void *context, int index, int worker) {
    (void)worker;
    const layer_job *job = context;
    int rows = job->cpu->rows, pieces = DIVIDE_UP(rows, GATED_ROWS);
    int first = index % pieces * GATED_ROWS;
    gate_rows(job, first, MIN(first + GATED_ROWS, rows), index / pieces);
}

/* A head's slabs are independent, but its norm needs them all, so dividing it costs another loop.
 * That pays if the longest heads are a large part of a thread's share, unless they are so short and
 * so even that each thread gets the same number. */
static bool divides_heads(const executor *cpu) {
    int heads = cpu->deltanet->shape.value_heads, threads = cpu->base.threads, longest = 0;
    for (const row_run *run = cpu->runs; run < cpu->runs + cpu->run_count; run++)
        longest = MAX(longest, run->end - run->first);
    return has_many_threads(cpu) && cpu->deltanet->slabs > 1 &&
           heads * cpu->rows < TASKS_PER_WORKER * threads * longest &&
           (longest > GATED_ROWS || heads % threads != 0);
}

void deltanet_run(executor *cpu, const deltanet_step *deltanet) {
    const recurrent_config *shape = &cpu->deltanet->shape;
    int taped = cpu->rows * shape->key_heads, heads = cpu->run_count * shape->value_heads;
    layer_job job = {cpu, cpu->deltanet, deltanet, deltanet->layer,
                     .parts = has_many_threads(cpu) && taped < cpu->base.threads ? 2 : 1};
    pool_run(cpu->workers, taped * job.parts, tape_heads, &job);
    if (!divides_heads(cpu)) {
        pool_run(cpu->workers, heads, whole_head, &job);
        return;
    }
    pool_run(cpu->workers, heads * job.state->slabs, one_slab, &job);
    pool_run(cpu->workers, DIVIDE_UP(cpu->rows, GATED_ROWS) * shape->value_heads, gate_some_rows,
             &job);
}

typedef struct {
    const executor *cpu;
    const int *path;
    int count;
} commit_job;

/* Replays the accepted path for one value head of one layer. */
static void commit_head(void *context, int index, int worker) {
    (void)worker;
    const commit_job *kept = context;
    const deltanet_state *state = kept->cpu->deltanet;
    layer_job job = {kept->cpu, state, NULL, index / state->shape.value_heads};
    int head = index % state->shape.value_heads;
    for (int slab = 0; slab < state->slabs; slab++) {
        delta_job work = {slab_at(&job, kept->path[0], head, slab)};
        work.ahead = work.state + state->slab_size;
        for (int i = 0; i < kept->count; i++) advance(&job, kept->path[i], head, slab, &work);
    }
    for (int i = 0; i < kept->count; i++)
        remember(&job, kept->path[i], head, taped_inputs(&job, kept->path[i]));
}

void deltanet_commit(executor *cpu, const int *path, int count) {
    pool_run(cpu->workers, cpu->deltanet->layers * cpu->deltanet->shape.value_heads, commit_head,
             &(commit_job){cpu, path, count});
}

/* ---- Memory ---- */

/* The sizes alone, with no memory yet. */
static deltanet_state lay_out(const plan *model) {
    const recurrent_config *shape = &model->recurrent;
    size_t channels = (size_t)model->widths[BUFFER_CONV_INPUT], heads = (size_t)shape->value_heads;
    deltanet_state state = {.shape = *shape,
                            .layers = model->recurrent_layers,
                            .channels = (int)channels,
                            .slabs = DIVIDE_UP(shape->value_size, STRIP),
                            .slab_size = (size_t)shape->key_size * STRIP,
                            .entry_size = ROUND_UP(2 * channels + 2 * heads, STRIP)};
    state.layer_size = heads * (size_t)state.slabs * state.slab_size +
                       ROUND_UP((size_t)(shape->conv_width - 1) * channels, STRIP);
    return state;
}

/* What one sequence holds, for all layers. */
static size_t state_bytes(const deltanet_state *state) {
    return (size_t)state->layers * state->layer_size * sizeof(float);
}

/* Only the rows of draft trees reach the tapes of the layers after the first. */
void deltanet_add_needs(const plan *model, memory_needs *needs) {
    const deltanet_state sizes = lay_out(model);
    size_t entries = MAX_BATCH_ROWS + (size_t)(sizes.layers - 1) * USUAL_DRAFT_ROWS;
    needs->state += state_bytes(&sizes);
    needs->scratch += entries * sizes.entry_size * sizeof(float);
}

deltanet_state *deltanet_open(const executor *cpu, bough_error *error) {
    deltanet_state *state = NEW(deltanet_state, error);
    if (!state) return NULL;
    *state = lay_out(cpu->model);
    size_t floats = (size_t)state->layers * MAX_BATCH_ROWS * state->entry_size +
                    (size_t)cpu->base.threads * state->slab_size;
    if (region_open(&state->tape, floats * sizeof(float), false, error)) return state;
    deltanet_close(state);
    return NULL;
}

bool deltanet_reserve(deltanet_state *state, int sequences, bough_error *error) {
    region_close(&state->states);
    return region_open(&state->states, (size_t)sequences * state_bytes(state), true, error) ||
           FAIL_IN(error, "recurrent states");
}

void deltanet_transfer(const deltanet_state *state, int sequence, transfer *move) {
    size_t bytes = state_bytes(state);
    transfer_part(move, state->states.data + (size_t)sequence * bytes, bytes);
}

void deltanet_close(deltanet_state *state) {
    if (!state) return;
    region_close(&state->states);
    region_close(&state->tape);
    free(state);
}

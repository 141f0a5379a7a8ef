/* Holds the Vulkan steps that read matrices to the scalar executor, on plans of random weights, and
 * checks that a row has the same bits among any number of rows.
 *
 *     vulkan_products WORD...
 *
 * These words change what device 0 seems to be:
 *
 *     no-dot             it has no integer dot products
 *     cramped            it has the least shared memory that Vulkan allows
 *     unrolled           it is hardware, and so gets unrolled loops
 *     bytes=N, strips=N  it can have no more of a matrix in one piece
 *
 * Any other is up to four types with commas between: alone, a case for each; or one case after
 * "layers:", "experts:" or "borrowed:"; or a series from field_trials.h, which is held to double
 * precision instead. A case prints its name, its worst error, and its dispatches for one row. */
#include "../exact_steps.h"
#include "../field_trials.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/executor.h"
#include "backends/vulkan/products.h"

#include <math.h>
#include <stdio.h>

static gpu *device;
static gpu_traits *traits; /* the device's own, to be changed */
static uint32_t most_strips;

static backend *open_on_cpu(const trial *self, backend *host) {
    backend *cpu = host ? host->open_beside(host, &self->made.model, &failure)
                        : cpu_open(&self->made.model, "scalar", 1, &failure);
    need(cpu);
    return cpu;
}

static void run_on_cpu(const trial *self, backend *cpu) {
    batch_row rows[ROWS];
    for (int i = 0; i < ROWS; i++) rows[i] = (batch_row){self->tokens[i], .parent = i - 1};
    for (int id = 0; id < BUFFER_COUNT; id++)
        if (self->before[id])
            memcpy(((executor *)cpu)->buffers[id], self->before[id], ROWS * row_bytes(self, id));
    need(cpu->run(cpu, &(batch){rows, ROWS, &(batch_sequence){.settled = true}, 1}, &failure));
}

static products *open_on_device(const trial *self, const products *lender) {
    uint32_t groups = traits->groups[1];
    if (most_strips) traits->groups[1] = most_strips;
    products *loaded = products_open(device, &self->made.model, lender, 2, &failure);
    traits->groups[1] = groups;
    need(loaded);
    return loaded;
}

static int record_and_run(const trial *self, const products *loaded, frame pass) {
    pass.commands = gpu_commands_open(device, &failure);
    need(pass.commands);
    for (size_t i = 0; i < self->made.model.step_count; i++) {
        products_record(loaded, &pass, &self->made.steps[i]);
        gpu_barrier(pass.commands);
    }
    int dispatches = gpu_dispatch_count(pass.commands);
    need(gpu_commands_finish(pass.commands, &failure) &&
         gpu_run(device, &pass.commands, 1, &failure));
    gpu_commands_close(pass.commands);
    return dispatches;
}

/* `passes` add up to ROWS. */
static outcome run_on_device(const trial *self, const products *loaded, const int *passes) {
    gpu_arena memory = {device, GPU_LOCAL};
    gpu_span spans[BUFFER_COUNT], tokens;
    need(gpu_take(&memory, sizeof self->tokens, &tokens, &failure) &&
         gpu_write(device, &tokens, 0, self->tokens, sizeof self->tokens, &failure));
    for (int id = 0; id < BUFFER_COUNT; id++) {
        size_t bytes = ROWS * row_bytes(self, id);
        need(gpu_take(&memory, bytes, &spans[id], &failure) &&
             (!bytes || gpu_write(device, &spans[id], 0, self->before[id], bytes, &failure)));
    }
    outcome result = blank_outcome(self);
    /* Last rows first, so that a pass that wrote past its own would spoil another's. */
    for (int first = ROWS; first > 0; passes++) {
        first -= *passes;
        frame pass = {.rows = *passes, .tokens = tokens.address + first * sizeof(bough_token)};
        for (int id = 0; id < BUFFER_COUNT; id++)
            pass.buffers[id] = spans[id].address + first * row_bytes(self, id);
        result.dispatches = record_and_run(self, loaded, pass);
    }
    for (int id = 0; id < BUFFER_COUNT; id++)
        need(gpu_read(device, &spans[id], 0, result.buffers[id], spans[id].bytes, &failure));
    gpu_arena_free(&memory);
    return result;
}

static float error_from_cpu(const trial *self, const outcome *found) {
    backend *host = self->lender ? open_on_cpu(self->lender, NULL) : NULL;
    backend *cpu = open_on_cpu(self, host);
    run_on_cpu(self, cpu);
    float worst = 0;
    for (int id = 0; id < BUFFER_COUNT; id++)
        worst = fmaxf(worst, worst_share(found->buffers[id], ((executor *)cpu)->buffers[id],
                                         ROWS * self->made.model.widths[id]));
    cpu->close(cpu);
    if (host) host->close(host);
    return worst;
}

static void check(trial *self, const char *name,
                  float (*error_of)(const trial *, const outcome *)) {
    products *lender = self->lender ? open_on_device(self->lender, NULL) : NULL;
    products *loaded = open_on_device(self, lender);
    outcome whole = run_on_device(self, loaded, AT_ONCE);
    outcome pieces = run_on_device(self, loaded, IN_PIECES);
    printf("%s %g %d\n", name, error_of(self, &whole), pieces.dispatches);
    need_same(self, &whole, pieces, "among fewer rows");
    products_close(loaded);
    if (self->made.model.step_count > 2) {
        for (size_t i = 0; i < self->made.model.step_count; i++) self->made.steps[i].waits = true;
        loaded = open_on_device(self, lender);
        need_same(self, &whole, run_on_device(self, loaded, AT_ONCE), "when steps stand alone");
        products_close(loaded);
    }
    free_outcome(&whole);
    products_close(lender);
    trial_close(self);
}

/* A matrix of each type, of which one is also the table. There are more stretches than slices, and
 * rows and columns end within a strip and a stretch. */
static void plan_types(trial *self, const weight_type *types, int count, int table) {
    int columns = whole_blocks(types, type_is_float(*types) ? 301 : 1153), outputs = 77;
    weight_id norm = add_vector(self, columns);
    add_buffer(self, BUFFER_RESIDUAL, columns, norm);
    project_step *projection = add_projection(self, STEP_PROJECT, BUFFER_RESIDUAL, norm);
    for (int i = 0; i < count; i++) {
        add_buffer(self, BUFFER_QUERY + i, i == table ? outputs : 5, 0);
        add_product(self, projection, types[i], BUFFER_QUERY + i);
    }
    add_embedding(self, (embed_step){projection->products[table].matrix}, outputs);
}

static void add_feed_forward(trial *self, const weight_type *types, weight_id norm, buffer_id out) {
    project_step *gated = add_projection(self, STEP_GATED, BUFFER_RESIDUAL, norm);
    for (int i = 0; i < 2; i++) add_product(self, gated, types[i], BUFFER_INNER);
    add_product(self, add_projection(self, STEP_PROJECT, BUFFER_INNER, 0), types[2], out)
        ->accumulate = out == BUFFER_RESIDUAL;
}

static void add_three_products(trial *self, const weight_type *types) {
    weight_id norm = add_vector(self, self->made.model.widths[BUFFER_RESIDUAL]);
    project_step *inputs = add_projection(self, STEP_PROJECT, BUFFER_RESIDUAL, norm);
    for (int i = 0; i < 3; i++) {
        add_buffer(self, BUFFER_QUERY + i, 90 - 30 * i, 0);
        add_product(self, inputs, types[i], BUFFER_QUERY + i);
    }
}

/* From one attention to the next, and a product that reads the same buffer with another norm. */
static void plan_layers(trial *self, const weight_type *types) {
    int hidden = whole_blocks(types, 150);
    add_buffer(self, BUFFER_RESIDUAL, hidden, 0);
    add_buffer(self, BUFFER_ATTENDED, whole_blocks(types, 90), 0);
    add_buffer(self, BUFFER_INNER, whole_blocks(types, 410), 0);
    add_buffer(self, BUFFER_CONV_INPUT, 5, 0);
    add_product(self, add_projection(self, STEP_PROJECT, BUFFER_ATTENDED, 0), *types,
                BUFFER_RESIDUAL)
        ->accumulate = true;
    add_feed_forward(self, types, add_vector(self, hidden), BUFFER_RESIDUAL);
    add_three_products(self, types);
    add_product(self, add_projection(self, STEP_PROJECT, BUFFER_RESIDUAL, add_vector(self, hidden)),
                *types, BUFFER_CONV_INPUT);
}

/* Routes are given, with ties. Every row picks expert 2, and none expert 4. */
static void plan_experts(trial *self, const weight_type *types) {
    int hidden = whole_blocks(types, 70), width = whole_blocks(types, 90), count = 11;
    self->made.model.experts = (expert_config){count, 3, width};
    weight_id norm = add_vector(self, hidden);
    add_buffer(self, BUFFER_RESIDUAL, hidden, norm);
    add_buffer(self, BUFFER_BRANCH, hidden, 0);
    add_buffer(self, BUFFER_INNER, whole_blocks(types, 32), 0);
    add_buffer(self, BUFFER_SHARED_GATE, 1, 0);
    add_buffer(self, BUFFER_ROUTES, count, 0);
    for (int i = 0; i < ROWS * count; i++)
        self->before[BUFFER_ROUTES][i] = i % count == 2   ? 1.5F
                                         : i % count == 4 ? -9
                                                          : (float)random_below(&seed, 5) / 2 - 1;
    add_feed_forward(self, types, norm, BUFFER_BRANCH);
    moe_step experts = {.norm = norm, .shared = SHARED_GATED};
    experts.gate = add_matrices(self, types[0], count, width, hidden);
    experts.up = add_matrices(self, types[1], count, width, hidden);
    experts.down = add_matrices(self, types[2], count, hidden, width);
    add_step(&self->made, (step){STEP_MOE, .moe = experts});
    add_three_products(self, types);
}

/* A head less a gap, and the whole of it as a table. */
static void plan_borrowing(trial *self, trial *lender, const weight_type *types) {
    int columns = whole_blocks(types, 256), vocabulary = 5 * GAP_UNIT + 9;
    weight_id lent = add_matrices(lender, *types, 1, vocabulary, columns);
    self->lender = lender;
    self->made.model.weight_count = 2;
    self->made.weights[0] = lender->made.weights[lent - 1];
    self->made.weights[0].borrowed = lent;
    self->made.weights[1] = self->made.weights[0];
    self->made.weights[1].gap_start = 2 * GAP_UNIT;
    self->made.weights[1].gap_rows = GAP_UNIT;
    add_buffer(self, BUFFER_RESIDUAL, columns, 0);
    add_buffer(self, BUFFER_LOGITS, vocabulary, 0);
    add_step(&self->made,
             (step){STEP_PROJECT, .project = {BUFFER_RESIDUAL, 0, 1, {{2, .out = BUFFER_LOGITS}}}});
    add_embedding(self, (embed_step){1}, vocabulary);
    for (int i = 0; i < ROWS; i++) self->tokens[i] = i * 17;
}

static void run_types(const char *word) {
    weight_type types[MAX_PRODUCTS];
    int count = read_types(word, types);
    for (int table = 0; table < count; table++) {
        trial *self = trial_open();
        plan_types(self, types, count, table);
        check(self, TYPE_INFO[types[table]].name, error_from_cpu);
    }
}

static void run_case(const char *word) {
    weight_type types[MAX_PRODUCTS];
    read_types(strchr(word, ':') + 1, types);
    trial *self = trial_open(), *lender = trial_open();
    if (starts(word, "layers:"))
        plan_layers(self, types);
    else if (starts(word, "experts:"))
        plan_experts(self, types);
    else
        plan_borrowing(self, lender, types);
    check(self, word, error_from_cpu);
    trial_close(lender);
}

static void run_series(const char *word) {
    trial *self;
    for (int i = 0; (self = field_trial(word, i)); i++) check(self, word, error_from_exact);
}

int main(int argc, char **argv) {
    device = gpu_open(0, NULL, &failure);
    need(device);
    traits = (gpu_traits *)gpu_describe(device);
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "no-dot") == 0)
            traits->about.integer_dot = false;
        else if (strcmp(argv[i], "cramped") == 0)
            traits->about.shared_bytes = 16384;
        else if (strcmp(argv[i], "unrolled") == 0)
            traits->about.kind = GPU_DISCRETE;
        else if (starts(argv[i], "bytes="))
            traits->about.largest_allocation = strtoul(strchr(argv[i], '=') + 1, NULL, 10);
        else if (starts(argv[i], "strips="))
            most_strips = (uint32_t)strtoul(strchr(argv[i], '=') + 1, NULL, 10);
        else if (find_series(argv[i]))
            run_series(argv[i]);
        else if (strchr(argv[i], ':'))
            run_case(argv[i]);
        else
            run_types(argv[i]);
    gpu_close(device);
    return 0;
}

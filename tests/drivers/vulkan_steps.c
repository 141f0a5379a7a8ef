/* vulkan_steps attend|deltanet|rows [NAME=NUMBER...]: holds the Vulkan steps that read no matrix to
 * the scalar executor.
 *
 * A plan of just those steps takes three sequences through a random schedule of chains, trees and
 * commits, with its inputs written straight into both back ends' buffers. Then the device alone
 * takes another schedule, and must give the same bits wherever a row depends on its path alone.
 * Prints the worst error, as a share of the largest value in its row, and what it covered. */
#include "../kv_types.h"
#include "../made_plan.h"
#include "../random.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/executor.h"
#include "backends/vulkan/executor.h"
#include "plan/attention.h"

#include <math.h>

enum { SEQUENCES = 3, SEQUENCE_PAGES = 64, PAGES = SEQUENCES * SEQUENCE_PAGES, DECOY = -1 };

static char **settings;
static made_plan made;
static plan *const model = &made.model;
static buffer_id output;
static bool path_alone = true; /* decides a row's result */
static uint64_t seed = 1;

static int setting(const char *name, int usual) {
    size_t length = strlen(name);
    for (char **word = settings; *word; word++)
        if (strncmp(*word, name, length) == 0 && (*word)[length] == '=')
            return (int)strtol(*word + length + 1, NULL, 10);
    return usual;
}

/* ---- The plans ---- */

static weight_id add_table(int rows, int columns, float middle) {
    weight_id id = add_weight(&made, TYPE_F32, 0, rows, columns);
    for (int i = 0; i < rows * columns; i++)
        ((float *)made.tensors[id - 1].bytes)[i] = middle + random_signed(&seed) / 2;
    return id;
}

/* It is the second of two layers, so that it does not stand at the start of a page. */
static void plan_attend(void) {
    int size = setting("size", 32);
    const kv_group shape = {.heads = setting("heads", 1),
                            .kv_heads = setting("kv_heads", 1),
                            .key_size = size,
                            .value_size = size,
                            .window = setting("window", 0),
                            .in_ring = setting("ring", 0),
                            .scale = 2 / sqrtf((float)size)};
    rope_config rope = {setting("turned", size), .scale = 1.1F};
    for (int j = 0; j < rope.dimensions / 2; j++) {
        rope.frequency[j] = powf(0.7F, (float)j);
        rope.axis[j] = (uint8_t)(j % ROPE_AXES);
    }
    attend_step attend = {.first_key = setting("first_key", 0),
                          .gated = setting("gated", 0),
                          .two_way = setting("two_way", 0)};
    for (int layer = 0; layer < 2; layer++)
        need(plan_add_attention(model, shape, rope.dimensions ? &rope : NULL, &attend, &failure));
    if (setting("normed", 0)) {
        attend.query_norm = add_table(1, size, 1);
        attend.key_norm = add_table(1, size, 1);
    }
    add_step(&made, (step){STEP_ATTEND, .attend = attend, .skipped = 1 << PASS_STORE});
    add_step(&made, (step){STEP_STORE, .attend = attend, .skipped = 1 << PASS_WHOLE});
    output = BUFFER_ATTENDED;
    path_alone = !attend.two_way;
}

/* With a window, sliding layers come first, and their ring shares the state. */
static void plan_deltanet(void) {
    if (setting("window", 0)) plan_attend();
    const recurrent_config shape = {setting("key_heads", 2), setting("value_heads", 4),
                                    setting("key_size", 32), setting("value_size", 32),
                                    setting("taps", 4),      setting("tiled", 0)};
    int *widths = model->widths, values = shape.value_heads * shape.value_size;
    model->recurrent = shape;
    model->recurrent_layers = 2;
    widths[BUFFER_CONV_INPUT] = 2 * shape.key_heads * shape.key_size + values;
    widths[BUFFER_DECAY] = widths[BUFFER_BETA] = shape.value_heads;
    widths[BUFFER_DELTANET_GATE] = widths[BUFFER_RECURRED] = values;
    for (int layer = 0; layer < model->recurrent_layers; layer++) {
        deltanet_step deltanet = {layer, add_table(widths[BUFFER_CONV_INPUT], shape.conv_width, 0)};
        deltanet.rate = add_table(1, shape.value_heads, -1);
        deltanet.rate_bias = add_table(1, shape.value_heads, -3.5F);
        deltanet.norm = add_table(1, shape.value_size, 1);
        add_step(&made, (step){STEP_DELTANET, .deltanet = deltanet});
    }
    output = BUFFER_RECURRED;
}

/* Each step leaves its mark in the hidden states, which come back only for the rows that are
 * selected. */
static void plan_rows(void) {
    enum { WIDTH = 300, TAPS = 3, GROUP_WIDTH = 20 };
    int *widths = model->widths;
    widths[BUFFER_RESIDUAL] = widths[BUFFER_BRANCH] = widths[BUFFER_PREPARED] = WIDTH;
    widths[BUFFER_KERNELS] = 2 * TAPS * WIDTH / GROUP_WIDTH;
    widths[BUFFER_HIDDEN_STATES] = 2 * WIDTH;
    weight_id base = add_table(2 * TAPS, WIDTH, 0), norm = add_table(1, WIDTH, 1);
    const step steps[] = {
        {STEP_CONVOLVE, .convolve = {base, 0, TAPS, GROUP_WIDTH, BUFFER_PREPARED}},
        {STEP_CONVOLVE, .convolve = {base, 1, TAPS, GROUP_WIDTH, BUFFER_RESIDUAL}},
        {STEP_ADD_NORMED, .add_normed = {norm, 0.1F}},
        {STEP_SELECT, .selected = BUFFER_PREPARED},
        {STEP_COPY, .copy = {BUFFER_RESIDUAL, BUFFER_HIDDEN_STATES}},
        {STEP_COPY, .copy = {BUFFER_PREPARED, BUFFER_HIDDEN_STATES, WIDTH, norm}},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) add_step(&made, steps[i]);
    output = BUFFER_HIDDEN_STATES;
    path_alone = false;
}

/* ---- Schedules ---- */

typedef struct {
    backend *device, *cpu; /* the CPU may be NULL */
    int32_t pages[PAGES];
    batch_sequence sequences[SEQUENCES];
    batch_row rows[MAX_BATCH_ROWS];
    int positions[MAX_BATCH_ROWS]; /* on the true path, or DECOY */
    int row_count, kept[SEQUENCES];
} schedule;

static int depth, lengths[SEQUENCES]; /* the first sequence only stores until `depth` */
static float *first_results[SEQUENCES], *floats;
static float worst;
static long compared, repeated, decoys;

static size_t bytes_of(buffer_id id, int rows) {
    return (size_t)rows * (size_t)model->widths[id] * sizeof(float);
}

static void write_buffer(const schedule *run, buffer_id id) {
    for (int row = 0; row < run->row_count; row++) {
        int place = run->positions[row] * SEQUENCES + run->rows[row].sequence;
        uint64_t own = run->positions[row] == DECOY ? seed + row : (uint64_t)place;
        own = (own * BUFFER_COUNT + id) * 0x9E3779B97F4A7C15U;
        for (int i = 0; i < model->widths[id]; i++)
            floats[row * model->widths[id] + i] = 1.7F * random_signed(&own);
    }
    gpu_executor *device = (gpu_executor *)run->device;
    size_t bytes = bytes_of(id, run->row_count);
    need(gpu_write(device->device, &device->scratch[id], 0, floats, bytes, &failure));
    if (run->cpu) memcpy(((executor *)run->cpu)->buffers[id], floats, bytes);
}

static void compare_row(const float *found, const float *expected) {
    worst = fmaxf(worst, worst_share(found, expected, model->widths[output]));
    compared++;
}

static void check_results(const schedule *run) {
    gpu_executor *device = (gpu_executor *)run->device;
    int count = output == BUFFER_HIDDEN_STATES ? device->tables.wanted : run->row_count;
    if (output == BUFFER_HIDDEN_STATES)
        memcpy(floats, run->device->hidden_states, bytes_of(output, count));
    else
        need(gpu_read(device->device, &device->scratch[output], 0, floats, bytes_of(output, count),
                      &failure));
    for (int row = 0; row < count; row++) {
        const float *found = floats + row * model->widths[output];
        if (run->cpu && device->tables.head.rows[row].position >= setting("first_key", 0))
            compare_row(found, buffer_row((executor *)run->cpu, output, row));
        if (!path_alone || run->positions[row] == DECOY) continue;
        int sequence = run->rows[row].sequence;
        float *first = first_results[sequence] + run->positions[row] * model->widths[output];
        if (run->cpu) memcpy(first, found, bytes_of(output, 1));
        need(memcmp(first, found, bytes_of(output, 1)) == 0 ||
             FAIL(&failure, BOUGH_INVALID, "sequence %d has other bits at %d, row %d of %d",
                  sequence, run->positions[row], row, count));
        repeated += !run->cpu;
    }
}

static void run_pass(schedule *run, pass_kind kind) {
    if (!run->row_count) return;
    const batch work = {run->rows, run->row_count, run->sequences, SEQUENCES, kind};
    for (buffer_id id = 0; id < BUFFER_COUNT; id++) write_buffer(run, id);
    need(run->device->run(run->device, &work, &failure));
    need(!run->cpu || run->cpu->run(run->cpu, &work, &failure));
    if (kind == PASS_WHOLE) check_results(run);
    for (int s = 0; s < SEQUENCES; s++) {
        if (run->kept[s] < 0) continue;
        run->device->commit(run->device, &work, run->kept[s]);
        if (run->cpu) run->cpu->commit(run->cpu, &work, run->kept[s]);
        run->sequences[s].length = run->positions[run->kept[s]] + 1;
        run->kept[s] = -1;
    }
    run->row_count = 0;
}

static int add_row(schedule *run, int sequence, int parent, int position) {
    run->rows[run->row_count] = (batch_row){0, sequence, parent, random_below(&seed, 3) > 0,
                                            .shift = {0, position % 5 + 1, position % 3 + 1}};
    run->positions[run->row_count] = position;
    decoys += position == DECOY;
    return run->row_count++;
}

/* In a tree, the true path runs among decoys, and only some of it is kept. */
static void add_rows(schedule *run, int sequence, int count, bool tree) {
    int first = run->row_count, position = run->sequences[sequence].length, tip = -1;
    run->sequences[sequence].settled = !tree;
    while (run->row_count < first + count && position < lengths[sequence]) {
        if (tree && !setting("two_way", 0) && random_below(&seed, 2)) {
            int parent = first - 1 + random_below(&seed, run->row_count - first + 1);
            add_row(run, sequence, parent < first ? -1 : parent, DECOY);
            continue;
        }
        tip = add_row(run, sequence, tip, position++);
        if (!tree || random_below(&seed, 4)) run->kept[sequence] = tip;
    }
}

static void run_schedule(backend *device, backend *cpu) {
    static const int limits[] = {1, 8, 1, 30};
    static schedule run;
    run = (schedule){device, cpu, .kept = {-1, -1, -1}};
    for (int i = 0; i < PAGES; i++) run.pages[i] = (i * 37 + (cpu ? 0 : 11)) % PAGES;
    for (int s = 0; s < SEQUENCES; s++)
        run.sequences[s] =
            (batch_sequence){0, run.pages + s * SEQUENCE_PAGES, (s + !cpu) % SEQUENCES};
    while (run.sequences[0].length < depth) {
        add_rows(&run, 0, MIN(MAX_BATCH_ROWS, depth - run.sequences[0].length), false);
        run_pass(&run, PASS_STORE);
    }
    if (cpu) add_rows(&run, 0, setting("batch", 0), false);
    run_pass(&run, PASS_WHOLE);
    for (int s = 0, pass = 0; s < SEQUENCES; s++)
        while (run.sequences[s].length < lengths[s]) {
            int limit = limits[pass++ % COUNT_OF(limits)];
            for (int i = 0; i < SEQUENCES; i++)
                if (random_below(&seed, 4))
                    add_rows(&run, (pass + i) % SEQUENCES, limit - random_below(&seed, limit) / 2,
                             random_below(&seed, 2));
            run_pass(&run, PASS_WHOLE);
        }
}

int main(int count, char **arguments) {
    if (count < 2) return EXIT_FAILURE;
    settings = arguments + 2;
    *model = (plan){made.steps, made.weights, .norm_epsilon = 1e-2F};
    (strcmp(arguments[1], "attend") == 0     ? plan_attend
     : strcmp(arguments[1], "deltanet") == 0 ? plan_deltanet
                                             : plan_rows)();
    set_kv_types(model);
    depth = setting("depth", 0);
    int widest = 0;
    for (int id = 0; id < BUFFER_COUNT; id++) widest = MAX(widest, model->widths[id]);
    floats = allocate((size_t)widest, MAX_BATCH_ROWS * sizeof(float));
    for (int s = 0; s < SEQUENCES; s++) {
        lengths[s] = s ? 30 / s : depth + setting("batch", 0) + 70;
        first_results[s] = allocate((size_t)lengths[s], bytes_of(output, 1));
    }
    backend *cpu = cpu_open(model, "scalar", 1, &failure);
    backend *device = cpu ? vulkan_open(model, &(vulkan_options){0}, &failure) : NULL;
    need(device && cpu->reserve(cpu, PAGES, SEQUENCES, &failure) &&
         device->reserve(device, PAGES, SEQUENCES, &failure));
    run_schedule(device, cpu);
    if (path_alone) run_schedule(device, NULL);
    need(backend_works(device, &failure));
    printf("{\"error\": %g, \"compared\": %ld, \"repeated\": %ld, \"decoys\": %ld, "
           "\"subgroup\": %u}\n",
           MIN(worst, 1e9), compared, repeated, decoys, subgroup_of((gpu_executor *)device));
    device->close(device);
    cpu->close(cpu);
    free_weights(&made);
    free(floats);
    for (int s = 0; s < SEQUENCES; s++) free(first_results[s]);
    return EXIT_SUCCESS;
}

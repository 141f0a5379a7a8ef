/* exactness MODEL SEED SCHEDULES [DRAFTER]: the property behind Bough's promise.
 *
 * Draws a few token sequences, with stretches of embeddings at shifted positions as images make
 * them, and takes their logits one row at a time on one thread. Then it feeds them again under
 * random schedules: kernel set, threads, matmul settings, chunk sizes, batch mixes, page order,
 * trees in which the true path runs among decoys, and pages and states that are copied elsewhere as
 * the cache does. Every logit must keep its bits. With a drafter, which may be `mtp`, the schedules
 * run the plan that outputs its hidden states. Prints what it covered as JSON.
 *
 * The variable DEVICE replaces the kernel sets. REFERENCE names another for the first logits. */
#include "../devices.h"
#include "../kv_types.h"
#include "../random.h"

#include "backends/cpu/dispatch.h"
#include "backends/cpu/executor.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "models/model.h"
#include "models/registry.h"

#include <stdio.h>
#include <string.h>

enum {
    SEQUENCES = 3,
    MAX_LENGTH = 800, /* past three attention spans, and once round a small window's ring */
    MAX_TREE_ROWS = 24,
    SEQUENCE_PAGES = DIVIDE_UP(MAX_LENGTH + MAX_TREE_ROWS, PAGE_TOKENS),
    PAGES = SEQUENCES * SEQUENCE_PAGES,
    DECOY = -1,
    IMAGE_PERIOD = 75, /* the last rows of each such stretch are an image's */
    IMAGE_ROWS = 20,
    IMAGE_COLUMNS = 5,
};

static const int LENGTHS[SEQUENCES] = {MAX_LENGTH, 100, 30};

typedef struct {
    plan model;
    int vocabulary;
    uint64_t seed;
    bough_token tokens[SEQUENCES][MAX_LENGTH];
    float *image;    /* [IMAGE_ROWS][hidden] */
    float *expected; /* [sequence][position][vocabulary] */
    long compared, tree_rows, mixed_batches;
} trial;

typedef struct {
    backend *device;
    int32_t pages[PAGES];
    batch_sequence sequences[SEQUENCES];
    batch_row rows[MAX_BATCH_ROWS];
    int positions[MAX_BATCH_ROWS]; /* on the true path, or DECOY */
    int row_count;
    int kept[SEQUENCES]; /* the row to commit, or -1 */
} schedule;

static _Noreturn void give_up(const bough_error *error) {
    fprintf(stderr, "%s\n", error->message);
    exit(EXIT_FAILURE);
}

static float *expected_at(const trial *test, int sequence, int position) {
    return test->expected + (size_t)(sequence * MAX_LENGTH + position) * (size_t)test->vocabulary;
}

static void start(trial *test, schedule *run, const char *device, int threads) {
    bough_error error;
    run->device = open_named(device, &test->model, threads, &error);
    if (!run->device || !run->device->reserve(run->device, PAGES, SEQUENCES, &error))
        give_up(&error);
    if (run->device->tuner) tuner_scramble(run->device->tuner, test->seed);
    for (int i = 0; i < PAGES; i++) {
        int other = random_below(&test->seed, i + 1);
        run->pages[i] = run->pages[other];
        run->pages[other] = i;
    }
    for (int s = 0; s < SEQUENCES; s++)
        run->sequences[s] =
            (batch_sequence){0, run->pages + s * SEQUENCE_PAGES, s, .settled = true};
}

static const float *pass(schedule *run, const batch *work) {
    bough_error error;
    const float *logits = run->device->run(run->device, work, &error);
    if (!logits) give_up(&error);
    return logits;
}

static void draw_image(trial *test) {
    bough_error error;
    int count = IMAGE_ROWS * test->model.widths[BUFFER_RESIDUAL];
    test->image = NEW_ARRAY(float, (size_t)count, &error);
    if (!test->image) give_up(&error);
    for (int i = 0; i < count; i++)
        test->image[i] = (float)random_below(&test->seed, 201) / 100 - 1;
}

/* An image takes up as many positions as it has columns. */
static batch_row true_row(const trial *test, int sequence, int position) {
    batch_row row = {test->tokens[sequence][position], sequence, -1, true};
    int shift = position / IMAGE_PERIOD * (IMAGE_COLUMNS - IMAGE_ROWS);
    int inside = position % IMAGE_PERIOD - (IMAGE_PERIOD - IMAGE_ROWS);
    const int place[ROPE_AXES] = {0, inside / IMAGE_COLUMNS, inside % IMAGE_COLUMNS};
    for (int axis = 0; axis < ROPE_AXES; axis++)
        row.shift[axis] = inside < 0 ? shift : shift - inside + place[axis];
    if (inside >= 0) row.embedding = test->image + inside * test->model.widths[BUFFER_RESIDUAL];
    return row;
}

static void record_expected(trial *test) {
    static schedule run;
    draw_image(test);
    const char *reference = getenv("REFERENCE");
    start(test, &run, reference ? reference : named_device(), 1);
    for (int s = 0; s < SEQUENCES; s++)
        for (int at = 0; at < LENGTHS[s]; at++, run.sequences[s].length++) {
            test->tokens[s][at] = random_below(&test->seed, test->vocabulary);
            const batch_row row = true_row(test, s, at);
            batch work = {&row, 1, run.sequences, SEQUENCES};
            memcpy(expected_at(test, s, at), pass(&run, &work),
                   (size_t)test->vocabulary * sizeof(float));
            run.device->commit(run.device, &work, 0);
        }
    run.device->close(run.device);
}

static int add_row(trial *test, schedule *run, int sequence, int parent, int position) {
    batch_row *row = &run->rows[run->row_count];
    *row = position == DECOY ? (batch_row){random_below(&test->seed, test->vocabulary), sequence}
                             : true_row(test, sequence, position);
    row->parent = parent;
    row->wants_logits = random_below(&test->seed, 4) > 0;
    run->positions[run->row_count] = position;
    return run->row_count++;
}

/* Adds a chain, or a tree with decoys, and picks how much of the true path to keep. */
static void add_rows(trial *test, schedule *run, int sequence) {
    static const int chunk_limits[] = {1, 4, 16, 100, MAX_BATCH_ROWS};
    uint64_t *seed = &test->seed;
    bool tree = random_below(seed, 2);
    run->sequences[sequence].settled = !tree && random_below(seed, 4);
    int limit = tree ? MAX_TREE_ROWS : chunk_limits[random_below(seed, COUNT_OF(chunk_limits))];
    int first = run->row_count, end = first + 1 + random_below(seed, limit), tip = -1;
    int position = run->sequences[sequence].length;
    while (run->row_count < MIN(end, MAX_BATCH_ROWS) && position < LENGTHS[sequence]) {
        if (tree && random_below(seed, 2)) {
            int parent = first - 1 + random_below(seed, run->row_count - first + 1);
            add_row(test, run, sequence, parent < first ? -1 : parent, DECOY);
            continue;
        }
        tip = add_row(test, run, sequence, tip, position++);
        test->tree_rows += tree;
        if (!tree || random_below(seed, 4)) run->kept[sequence] = tip;
    }
}

static bool matches_expected(trial *test, const schedule *run, const float *logits) {
    for (int row = 0; row < run->row_count; row++) {
        if (!run->rows[row].wants_logits) continue;
        int sequence = run->rows[row].sequence, position = run->positions[row];
        if (position != DECOY && memcmp(logits, expected_at(test, sequence, position),
                                        (size_t)test->vocabulary * sizeof(float)) != 0) {
            fprintf(stderr, "%s, %d threads: sequence %d differs at %d, row %d of %d\n",
                    run->device->device, run->device->threads, sequence, position, row,
                    run->row_count);
            return false;
        }
        test->compared += position != DECOY;
        logits += test->vocabulary;
    }
    return true;
}

static void exchange(backend *device, void (*move_bytes)(backend *, int, transfer *), size_t bytes,
                     int32_t *one, int32_t *other) {
    bough_error error;
    uint8_t *held = NEW_ARRAY(uint8_t, 2 * bytes, &error);
    if (!held) give_up(&error);
    const int32_t places[] = {*one, *other};
    for (size_t i = 0; i < 2; i++)
        move_bytes(device, places[i], &(transfer){held + i * bytes, 0, bytes});
    for (size_t i = 0; i < 2; i++)
        move_bytes(device, places[1 - i], &(transfer){held + i * bytes, 0, bytes, true});
    *one = places[1];
    *other = places[0];
    free(held);
}

static void relocate(trial *test, schedule *run) {
    backend *device = run->device;
    exchange(device, device->transfer_page, device->page_bytes, &run->pages[0],
             &run->pages[random_below(&test->seed, PAGES)]);
    exchange(device, device->transfer_state, device->state_bytes, &run->sequences[0].state,
             &run->sequences[random_below(&test->seed, SEQUENCES)].state);
}

/* With little memory for the spans' results, a CPU attends in waves, as it does in a long context.
 */
static void vary_waves(trial *test, backend *device) {
    if (device->workers)
        ((executor *)device)->split_bytes = (size_t)4096 << random_below(&test->seed, 8);
}

static bool run_batch(trial *test, schedule *run) {
    run->row_count = 0;
    vary_waves(test, run->device);
    if (!random_below(&test->seed, 4)) relocate(test, run);
    for (int i = 0, first = random_below(&test->seed, SEQUENCES); i < SEQUENCES; i++) {
        int sequence = (first + i) % SEQUENCES;
        run->kept[sequence] = -1;
        if (random_below(&test->seed, 4)) add_rows(test, run, sequence);
    }
    if (run->row_count == 0) return true;
    test->mixed_batches += run->rows[0].sequence != run->rows[run->row_count - 1].sequence;
    batch work = {run->rows, run->row_count, run->sequences, SEQUENCES};
    if (!matches_expected(test, run, pass(run, &work))) return false;
    for (int s = 0; s < SEQUENCES; s++) {
        if (run->kept[s] < 0) continue;
        run->device->commit(run->device, &work, run->kept[s]);
        run->sequences[s].length = run->positions[run->kept[s]] + 1;
    }
    return true;
}

/* The first schedules take each kernel set in turn; the slow scalar one gets no second turn. */
static bool run_schedule(trial *test, int index) {
    static const int thread_counts[] = {2, 7, 1, 3, 16};
    static schedule run;
    const kernel_set *kernels = kernels_usable(index);
    char cpu[DEVICE_ID_BYTES];
    snprintf(cpu, sizeof cpu, "cpu:%s", (kernels ? kernels : kernels_usable(0))->name);
    start(test, &run, getenv("DEVICE") ? named_device() : cpu,
          thread_counts[index % COUNT_OF(thread_counts)]);
    bool same = true;
    for (int s = 0; s < SEQUENCES; s++)
        while (same && run.sequences[s].length < LENGTHS[s]) same = run_batch(test, &run);
    run.device->close(run.device);
    return same;
}

static void add_hidden_states(trial *test, const checkpoint *files, const char *path,
                              const char *draft) {
    bough_error error;
    checkpoint *own = strcmp(draft, "mtp") == 0 ? checkpoint_open_mtp(&FAMILIES, path, &error)
                                                : checkpoint_open(&FAMILIES, draft, NULL, &error);
    plan steps;
    draft_heads heads;
    if (!own || !model_build_drafter(files, &test->model, own, &steps, &heads, &error))
        give_up(&error);
    model_free_plan(&steps);
    checkpoint_close(own);
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) return EXIT_FAILURE;
    static trial test;
    bough_error error;
    checkpoint *files = checkpoint_open(&FAMILIES, argv[1], NULL, &error);
    if (!files || !model_build_plan(files, &test.model, &error)) give_up(&error);
    set_kv_types(&test.model);
    test.seed = strtoull(argv[2], NULL, 10);
    test.vocabulary = checkpoint_config(files)->vocabulary;
    test.expected = NEW_ARRAY(float, (size_t)test.vocabulary *SEQUENCES *MAX_LENGTH, &error);
    if (!test.expected) give_up(&error);

    record_expected(&test);
    if (argc == 5) add_hidden_states(&test, files, argv[1], argv[4]);
    bool same = true;
    for (int i = 0; same && i < strtol(argv[3], NULL, 10); i++) same = run_schedule(&test, i);
    /* Equal bits would prove nothing if they were all NaN or all alike. */
    const float *last = expected_at(&test, 0, MAX_LENGTH - 1);
    printf("{\"compared\": %ld, \"tree_rows\": %ld, \"mixed_batches\": %ld, \"varied\": %s}\n",
           test.compared, test.tree_rows, test.mixed_batches,
           last[0] < last[1] || last[0] > last[1] ? "true" : "false");
    free(test.expected);
    free(test.image);
    model_free_plan(&test.model);
    checkpoint_close(files);
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}

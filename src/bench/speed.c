#include "bench/speed.h"

#include "base/clock.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/load/model.h"
#include "engine/load/placement.h"
#include "plan/attention.h"
#include "plan/uses.h"

#include <math.h>

enum { LONGEST_CHAIN = 1 << (SPEED_TESTS - 1 - SPEED_ROWS_1) };

static int rows_of(const speed_options *options, speed_test test) {
    if (test == SPEED_PREFILL) return options->prefill_tokens;
    return test == SPEED_DECODE ? 1 : 1 << (test - SPEED_ROWS_1);
}

/* Every chain test runs as many passes as the longest chain needs to cover `decode_tokens`. */
static int passes_of(const speed_options *options, speed_test test) {
    if (test == SPEED_PREFILL) return 1;
    return DIVIDE_UP(options->decode_tokens, test == SPEED_DECODE ? 1 : LONGEST_CHAIN);
}

/* Assumes that a router picks each row's experts uniformly and independently. */
static void add_demand(speed_demand *demand, const plan *steps, step_matmul matmul, int rows) {
    size_t values = (size_t)matmul.columns * (size_t)matmul.outputs;
    int count = matmul.routed ? steps->experts.count : 1,
        used = matmul.routed ? steps->experts.used : 1;
    double matrices_read = count * (1 - pow(1 - (double)used / count, rows));
    demand->weight_bytes +=
        matrices_read * (double)type_bytes(steps->weights[matmul.matrix - 1].type, values);
    demand->multiply_adds += (double)values * rows * used;
}

static speed_demand demand_of_steps(const plan *steps, const speed_options *options,
                                    speed_test test) {
    speed_demand demand = {rows_of(options, test)};
    int live_rows = demand.rows;
    for (const step *next = steps->steps; next < steps->steps + steps->step_count; next++) {
        if (next->kind == STEP_SELECT && test == SPEED_PREFILL) live_rows = 1;
        const step_uses uses = uses_of(steps, next);
        for (int i = 0; i < uses.matmul_count; i++)
            add_demand(&demand, steps, uses.matmuls[i], live_rows);
    }
    return demand;
}

speed_demand speed_demand_of(const bough_model *model, const speed_options *options,
                             speed_test test) {
    return demand_of_steps(&model->steps, options, test);
}

bool speed_read_limit(const bough_model *model, const double *limits, double *out,
                      bough_error *error) {
    const placement *placed = model->placed;
    plan_cut cut;
    double bytes = 0, seconds = 0;
    bool ok = cut_open(&cut, &model->steps, error), known = true;
    for (const split_share *each = placed->shares;
         ok && each < placed->shares + placed->share_count; each++) {
        cut_take(&cut, each->sections);
        double own = demand_of_steps(&cut.steps, &(speed_options){0}, SPEED_DECODE).weight_bytes;
        double limit = limits[device_is_gpu(each->device) ? 1 + each->device->index : 0];
        known &= limit > 0;
        bytes += own;
        if (known) seconds += own / limit;
    }
    cut_close(&cut);
    *out = ok && known ? bytes / seconds : 0;
    return ok;
}

void speed_write_chain(const bough_model *model, int first, int count, bool all_logits,
                       batch_row *rows) {
    for (int i = 0; i < count; i++) {
        uint32_t scattered = (uint32_t)(first + i) * 2654435761U;
        rows[i] = (batch_row){(bough_token)(scattered % (uint32_t)model->info.vocabulary), 0, i - 1,
                              all_logits || i == count - 1};
    }
}

/* Runs a chain after the sequence's committed positions, and commits it. */
static bool run_chain(bough_model *model, batch_sequence *sequence, int count, bool all_logits,
                      bough_error *error) {
    batch_row rows[MAX_BATCH_ROWS];
    speed_write_chain(model, sequence->length, count, all_logits, rows);
    batch work = {rows, count, sequence, 1};
    if (!model->device->run(model->device, &work, error)) return false;
    model->device->commit(model->device, &work, count - 1);
    sequence->length += count;
    return true;
}

/* Takes the sequence by value, so that the next test starts from the same depth. The DeltaNet state
 * is not rewound, which changes the values but not the timing. */
static bool time_test(bough_model *model, const speed_options *options, batch_sequence sequence,
                      speed_test test, double *seconds, bough_error *error) {
    int passes = passes_of(options, test);
    double start = clock_seconds();
    for (int i = 0; i < passes; i++)
        if (!run_chain(model, &sequence, rows_of(options, test), test != SPEED_PREFILL, error))
            return false;
    *seconds = (clock_seconds() - start) / passes;
    return true;
}

/* Fills `depth` tokens of KV cache. Timing does not depend on the pages' contents, so most pages
 * are copies of the first. Only the ring of pages of sliding-window layers has to be filled by real
 * passes. */
static bool fill_context(bough_model *model, batch_sequence *sequence, int depth,
                         bough_error *error) {
    int window = plan_ring_window(&model->steps);
    int real = window ? MIN(depth, window) + 2 * MAX_BATCH_ROWS : PAGE_TOKENS;
    real = MIN(real, depth);
    while (sequence->length < real)
        if (!run_chain(model, sequence, MIN(MAX_BATCH_ROWS, real - sequence->length), false, error))
            return false;
    backend *device = model->device;
    uint8_t *bytes = NEW_ARRAY(uint8_t, device->page_bytes, error);
    if (!bytes) return false;
    device->transfer_page(device, sequence->pages[0], &(transfer){bytes, 0, device->page_bytes});
    for (int page = 1; page < DIVIDE_UP(depth, PAGE_TOKENS); page++)
        device->transfer_page(device, sequence->pages[page],
                              &(transfer){bytes, 0, device->page_bytes, .to_device = true});
    free(bytes);
    sequence->length = depth;
    return true;
}

/* Runs the tests untimed while the tuner is searching, for about TUNING_SECONDS at most. Prefill
 * comes last, as its passes are long and gain least. */
static bool let_tuner_search(bough_model *model, const speed_options *options,
                             batch_sequence sequence, bough_error *error) {
    enum { TUNING_SECONDS = 10 };
    static const speed_test order[] = {SPEED_ROWS_1, SPEED_ROWS_1 + 3, SPEED_ROWS_1 + 4,
                                       SPEED_PREFILL};
    tuner *searcher = model->device->tuner;
    double end = clock_seconds() + TUNING_SECONDS, ignored;
    for (size_t i = 0; searcher && i < COUNT_OF(order); i++)
        for (bool searching = true; searching && clock_seconds() < end;) {
            if (!time_test(model, options, sequence, order[i], &ignored, error)) return false;
            searching = tuner_is_searching(searcher, rows_of(options, order[i]));
        }
    return true;
}

bool speed_open_context(bough_model *model, int depth, int room, batch_sequence *sequence,
                        bough_error *error) {
    *sequence = (batch_sequence){.settled = true};
    int count = DIVIDE_UP(depth + room, PAGE_TOKENS);
    bool on_host = placement_pages_on_host(model->placed);
    if (on_host && (uint64_t)count * model->device->page_bytes > machine_free_memory())
        return FAIL(error, BOUGH_NO_MEMORY, "a context of %d tokens does not fit in memory",
                    depth + room);
    int32_t *pages = NEW_ARRAY(int32_t, (size_t)count, error);
    if (!pages) return false;
    for (int i = 0; i < count; i++) pages[i] = i;
    sequence->pages = pages;
    return model->device->reserve(model->device, count, 1, error) &&
           fill_context(model, sequence, depth, error);
}

static bool time_all(bough_model *model, const speed_options *options, batch_sequence sequence,
                     double *seconds, int *dispatches, bough_error *error) {
    /* Warm-up runs, whose times are overwritten below. They fault in the state and the logits
     * buffer, and make a GPU compile its shaders for each number of rows. */
    for (speed_test test = model->placed->gpu_count ? 0 : SPEED_TESTS - 1; test < SPEED_TESTS;
         test++)
        if (!time_test(model, options, sequence, test, seconds, error)) return false;
    if (!let_tuner_search(model, options, sequence, error)) return false;
    for (int repeat = 0; repeat < options->repeats; repeat++)
        for (speed_test test = 0; test < SPEED_TESTS; test++)
            if (!time_test(model, options, sequence, test,
                           &seconds[test * options->repeats + repeat], error))
                return false;
    if (!run_chain(model, &sequence, 1, true, error)) return false;
    *dispatches = model->device->dispatches;
    return true;
}

bool speed_measure(bough_model *model, const speed_options *options, double *seconds,
                   int *dispatches, bough_error *error) {
    int longest = MAX(options->prefill_tokens, ROUND_UP(options->decode_tokens, LONGEST_CHAIN));
    batch_sequence sequence;
    bool ok = speed_open_context(model, options->depth, longest, &sequence, error) &&
              time_all(model, options, sequence, seconds, dispatches, error);
    free((void *)sequence.pages);
    return ok;
}

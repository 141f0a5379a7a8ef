#include "base/machine.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "cli/load.h"
#include "cpu/roofline.h"
#include "engine/speed.h"
#include "plan/batch.h"

#include <stdio.h>

enum { MAX_REPEATS = 100 };

typedef struct {
    char name[16];
    speed_demand demand;
    double median, fastest, slowest; /* seconds for a pass */
} test_result;

typedef struct {
    const bough_model_info *model;
    speed_options options;
    cpu_limits limits;
    test_result tests[SPEED_TESTS];
} report;

static int compare_seconds(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool measure(bough_model *model, report *out, bough_error *error) {
    double seconds[SPEED_TESTS * MAX_REPEATS];
    int repeats = out->options.repeats;
    out->model = bough_model_describe(model);
    if (!speed_measure(model, &out->options, seconds, error)) return false;
    for (speed_test test = 0; test < SPEED_TESTS; test++) {
        double *times = seconds + test * repeats;
        qsort(times, (size_t)repeats, sizeof *times, compare_seconds);
        test_result *result = &out->tests[test];
        *result = (test_result){"decode", speed_demand_of(model, &out->options, test),
                                (times[(repeats - 1) / 2] + times[repeats / 2]) / 2, times[0],
                                times[repeats - 1]};
        if (test != SPEED_DECODE)
            snprintf(result->name, sizeof result->name, "%s %d",
                     test == SPEED_PREFILL ? "prefill" : "rows", result->demand.rows);
    }
    return true;
}

static void print_rate(double amount, double seconds, double limit) {
    printf(" %8.1f", 1e-9 * amount / seconds);
    if (limit > 0)
        printf(" (%3.0f%%)", 100 * amount / seconds / limit);
    else
        printf("%7s", "");
}

static void print_table(const report *results) {
    const bough_model_info *model = results->model;
    printf("model   %s, %.2f B parameters, %.0f MB\n", model->architecture,
           1e-9 * (double)model->parameters, 1e-6 * (double)model->weight_bytes);
    printf("device  %s, %d threads\n", model->device, model->threads);
    if (results->limits.read_bytes > 0)
        printf("limits  reading memory %.1f GB/s, 8-bit multiply-adds %.0f GMAC/s\n",
               1e-9 * results->limits.read_bytes, 1e-9 * results->limits.multiply_adds);
    printf("tests   after %d tokens of context, median of %d\n\n", results->options.depth,
           results->options.repeats);
    printf("%-12s %9s %7s %9s %7s %15s %15s\n", "", "tokens/s", "spread", "ms/pass", "steps",
           "GB/s (limit)", "GMAC/s (limit)");
    for (const test_result *test = results->tests; test < results->tests + SPEED_TESTS; test++) {
        printf("%-12s %9.1f %6.0f%% %9.2f %7.2f", test->name, test->demand.rows / test->median,
               100 * (test->slowest - test->fastest) / test->median, 1e3 * test->median,
               test->median / results->tests[SPEED_ROWS_1].median);
        print_rate(test->demand.weight_bytes, test->median, results->limits.read_bytes);
        print_rate(test->demand.multiply_adds, test->median, results->limits.multiply_adds);
        putchar('\n');
    }
}

static void print_json(const report *results) {
    printf("{\"device\": \"%s\", \"threads\": %d, \"depth\": %d, \"repeats\": %d, "
           "\"read_gb_s\": %.1f, \"int8_gmac_s\": %.0f, \"tests\": {",
           results->model->device, results->model->threads, results->options.depth,
           results->options.repeats, 1e-9 * results->limits.read_bytes,
           1e-9 * results->limits.multiply_adds);
    for (const test_result *test = results->tests; test < results->tests + SPEED_TESTS; test++)
        printf(
            "%s\n  \"%s\": {\"rows\": %d, \"median_ms\": %.4f, \"min_ms\": %.4f, \"max_ms\": %.4f}",
            test == results->tests ? "" : ",", test->name, test->demand.rows, 1e3 * test->median,
            1e3 * test->fastest, 1e3 * test->slowest);
    puts("}}");
}

int command_bench(int count, char **arguments) {
    bough_model_options wanted = {.draft = "off"};
    report results = {
        .options = {.prefill_tokens = MAX_BATCH_ROWS, .decode_tokens = 64, .repeats = 5}};
    bool as_json = false;
    const option options[] = {
        MODEL_OPTIONS(wanted),
        {"--prefill", NULL, "N", "tokens to prefill (default 512)",
         .integer = &results.options.prefill_tokens, .low = 1, .high = MAX_BATCH_ROWS},
        {"--decode", NULL, "N", "tokens to decode (default 64)",
         .integer = &results.options.decode_tokens, .low = 1, .high = 1 << 16},
        {"--depth", NULL, "N", "tokens of context before each test (default 0)",
         .integer = &results.options.depth, .high = 1 << 20},
        {"--repeats", NULL, "N", "runs of each test (default 5)",
         .integer = &results.options.repeats, .low = 1, .high = MAX_REPEATS},
        {"--json", NULL, NULL, "print JSON instead of a table", .flag = &as_json},
    };
    options_parse(&(command_line){"bench [OPTIONS]",
                                  "Times prefill, decode and passes of a few rows, beside the "
                                  "machine's read and multiply limits.",
                                  options, COUNT_OF(options)},
                  count, arguments);

    bough_error error;
    found_models found = {0};
    /* The limits come first, so that their buffer is gone before the weights arrive. */
    int threads = wanted.threads ? wanted.threads : machine_cores();
    if (!cpu_measure_limits(threads, &results.limits, &error)) return cli_fail(&error);
    bough_model *model = cli_load(&wanted, &found, &error);
    bool ok = model && measure(model, &results, &error);
    if (ok) (as_json ? print_json : print_table)(&results);
    bough_model_close(model);
    found_models_free(&found);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}

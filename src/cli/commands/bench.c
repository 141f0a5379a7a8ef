/* `bough bench`: times forward passes against the machine's limits, or hands over to the workload
 * benchmark or to --compare. */
#include "backends/cpu/roofline.h"
#include "backends/vulkan/vulkan.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/topology.h"
#include "bench/speed.h"
#include "cli/bench/bench_loops.h"
#include "cli/bench/bench_tuning.h"
#include "cli/bench/bench_workloads.h"
#include "engine/load/model.h"
#include "engine/load/placement.h"
#include "plan/batch.h"

#include <stdio.h>

typedef struct {
    char name[16];
    speed_demand demand;
    summary seconds; /* for a pass */
} test_result;

typedef struct {
    const bough_model_info *model;
    speed_options options;
    cpu_limits limits; /* for all devices in use together; a GPU's multiply-add limit is unknown */
    int dispatches, gpu_layers;
    const tuner *tuner; /* or NULL */
    test_result tests[SPEED_TESTS];
} report;

/* Fills `bandwidth` with the CPU's memory bandwidth, then each GPU's by its index. */
static bool measure_limits(const bough_model_options *wanted, double *bandwidth, cpu_limits *cpu,
                           bough_error *error) {
    device_choice choice;
    if (!device_choose(&(device_wish){wanted->device, wanted->gpu_layers}, &choice, error))
        return false;
    int threads = wanted->threads ? wanted->threads : topology_threads();
    for (const device_info *each = choice.items; each < choice.items + choice.count; each++) {
        double *own = &bandwidth[device_is_gpu(each) ? 1 + each->index : 0];
        if (*own > 0) continue;
        if (!device_is_gpu(each) && !cpu_measure_limits(threads, cpu, error)) return false;
        /* A GPU's error is ignored here: loading the model will report it, or skip that GPU. */
        *own = device_is_gpu(each) ? vulkan_bandwidth(each->index, error) : cpu->read_bytes;
    }
    return true;
}

static bool measure(bough_model *model, const double *bandwidth, report *out, bough_error *error) {
    double seconds[SPEED_TESTS * MAX_REPEATS];
    int repeats = out->options.repeats;
    out->model = bough_model_describe(model);
    out->tuner = model->device->tuner;
    if (!speed_read_limit(model, bandwidth, &out->limits.read_bytes, error) ||
        !speed_measure(model, &out->options, seconds, &out->dispatches, error))
        return false;
    const placement *placed = model->placed;
    for (const split_share *each = placed->shares; each < placed->shares + placed->share_count;
         each++)
        if (device_is_gpu(each->device)) out->gpu_layers += split_layers(each->sections);
    if (out->gpu_layers) out->limits.multiply_adds = 0;
    for (speed_test test = 0; test < SPEED_TESTS; test++) {
        test_result *result = &out->tests[test];
        *result = (test_result){"decode", speed_demand_of(model, &out->options, test),
                                summarise(seconds + test * repeats, repeats)};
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
    printf("KV      %s keys, %s values\n", model->key_type, model->value_type);
    printf("device  %s, %d threads\n", model->device, model->threads);
    if (results->gpu_layers)
        printf("limits  memory bandwidth %.1f GB/s\n"
               "GPU     %d dispatches per token, in %d layers and the head\n",
               1e-9 * results->limits.read_bytes, results->dispatches, results->gpu_layers);
    else if (results->limits.read_bytes > 0)
        printf("limits  memory bandwidth %.1f GB/s, 8-bit multiply-adds %.0f GMAC/s\n",
               1e-9 * results->limits.read_bytes, 1e-9 * results->limits.multiply_adds);
    printf("tests   after %d tokens of context, median of %d\n\n", results->options.depth,
           results->options.repeats);
    printf("%-12s %9s %7s %9s %7s %15s %15s\n", "", "tokens/s", "spread", "ms/pass", "steps",
           "GB/s (limit)", "GMAC/s (limit)");
    for (const test_result *test = results->tests; test < results->tests + SPEED_TESTS; test++) {
        printf("%-12s %9.1f %6.0f%% %9.2f %7.2f", test->name,
               test->demand.rows / test->seconds.median, spread_of(test->seconds),
               1e3 * test->seconds.median,
               test->seconds.median / results->tests[SPEED_ROWS_1].seconds.median);
        print_rate(test->demand.weight_bytes, test->seconds.median, results->limits.read_bytes);
        print_rate(test->demand.multiply_adds, test->seconds.median, results->limits.multiply_adds);
        putchar('\n');
    }
    bench_print_tuning(results->tuner, model->threads);
}

static void print_json(const report *results) {
    printf("{\"key_type\": \"%s\", \"value_type\": \"%s\", ", results->model->key_type,
           results->model->value_type);
    const test_result *decode = &results->tests[SPEED_DECODE];
    double bandwidth = decode->demand.weight_bytes / decode->seconds.median;
    printf("\"decode_read_share\": %.4f, \"gpu_layers\": %d, \"dispatches\": %d, ",
           results->limits.read_bytes > 0 ? bandwidth / results->limits.read_bytes : 0,
           results->gpu_layers, results->dispatches);
    printf("\"device\": \"%s\", \"threads\": %d, \"depth\": %d, \"repeats\": %d, "
           "\"read_gb_s\": %.1f, \"int8_gmac_s\": %.0f, \"tests\": {",
           results->model->device, results->model->threads, results->options.depth,
           results->options.repeats, 1e-9 * results->limits.read_bytes,
           1e-9 * results->limits.multiply_adds);
    for (const test_result *test = results->tests; test < results->tests + SPEED_TESTS; test++)
        printf(
            "%s\n  \"%s\": {\"rows\": %d, \"median_ms\": %.4f, \"min_ms\": %.4f, \"max_ms\": %.4f}",
            test == results->tests ? "" : ",", test->name, test->demand.rows,
            1e3 * test->seconds.median, 1e3 * test->seconds.least, 1e3 * test->seconds.most);
    fputs("},\n\"tuning\": ", stdout);
    bench_print_tuning_json(results->tuner, results->model->threads);
    puts("}");
}

static bool bench_passes(bough_model_options wanted, const speed_options *options, bool as_json,
                         bough_error *error) {
    report results = {.options = *options};
    /* The limits are measured first, so that the test buffer is freed before the weights load. */
    double bandwidth[MAX_DEVICES] = {0};
    if (!measure_limits(&wanted, bandwidth, &results.limits, error)) return false;
    found_models found;
    wanted.draft = "off";
    bough_model *model = cli_load(&wanted, &found, error);
    bool ok = model && measure(model, bandwidth, &results, error);
    if (ok) (as_json ? print_json : print_table)(&results);
    cli_close(model);
    found_models_free(&found);
    return ok;
}

static int or_default(int given, int fallback) { return given ? given : fallback; }

int command_bench(int count, char **arguments) {
    for (int i = 0; i < count; i++)
        if (slice_starts_with(slice_of(arguments[i]), "--compare"))
            return command_compare(count, arguments);
    bough_model_options wanted = {.mmproj = "off"};
    const char *workloads = NULL;
    int prefill = 0, decode = 0, depth = 0, repeats = 0, max_tokens = 0;
    double temperature = -1;
    bool as_json = false, loops = false;
    const option options[] = {
        MODEL_OPTIONS(wanted),
        {"--depth", NULL, "N", "tokens of context before each test (default: 0)", .integer = &depth,
         .high = 1 << 20},
        {"--repeats", NULL, "N", "runs of each test (default: 5, or 3 for a workload)",
         .integer = &repeats, .low = 1, .high = MAX_REPEATS},
        {"--json", NULL, NULL, "print JSON instead of a table", .flag = &as_json},
        {"--prefill", NULL, "N", "tokens in the prefill test (default: 512)", .integer = &prefill,
         .low = 1, .high = MAX_BATCH_ROWS},
        {"--decode", NULL, "N", "tokens in the decode test (default: 64)", .integer = &decode,
         .low = 1, .high = 1 << 16},
        {"--loops", NULL, NULL, "report how passes divide over --threads, timing them on one",
         .flag = &loops},
        {"--workload", NULL, "LIST", "all, or some of agent, code, edit and prose, comma-separated",
         .text = &workloads},
        DRAFT_OPTION(wanted),
        {"--temperature", NULL, "T", "sampling temperature for workloads (default: 0)",
         .number = &temperature, .high = 100},
        {"--max-tokens", NULL, "N", "max tokens in a workload's reply (default: 128)",
         .integer = &max_tokens, .low = 2, .high = 1 << 16},
    };
    const command_line syntax = {
        "bench [OPTIONS]",
        "Times prefill, decode and small batches, and compares them with the machine's memory\n"
        "bandwidth and compute limits. With --workload or --draft, times speculative decoding on\n"
        "real text instead: with no drafts, with a draft chain and with a draft tree. With\n"
        "--compare, times servers against each other: see bough bench --compare --help.",
        options, COUNT_OF(options)};
    options_parse(&syntax, count, arguments);
    bool replies = workloads || wanted.draft;
    if (replies && (prefill || decode))
        options_refuse(&syntax, "--prefill and --decode do not apply to workloads");
    if (loops && (replies || decode))
        options_refuse(&syntax, "--workload, --draft and --decode do not apply to --loops");
    if (!replies && (temperature >= 0 || max_tokens))
        options_refuse(&syntax, "--temperature and --max-tokens need --workload");

    const speed_options passes = {or_default(prefill, MAX_BATCH_ROWS), or_default(decode, 64),
                                  depth, or_default(repeats, 5)};
    const trial_options trials = {depth, or_default(repeats, 3), or_default(max_tokens, 128),
                                  MAX(temperature, 0)};
    bough_error error;
    bool ok =
        replies ? bench_workloads(&wanted, workloads ? workloads : "all", &trials, as_json, &error)
                : (loops ? bench_loops : bench_passes)(wanted, &passes, as_json, &error);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}

#include "cli/bench/bench_workloads.h"

#include <stdio.h>

static void print_heading(const runner *running, const trial_options *options) {
    runner_describe(running, stdout);
    printf("replies  up to %d tokens at temperature %g, median of %d\n\n", options->max_tokens,
           options->temperature, options->repeats);
    printf("%-9s %6s %6s  %-6s %11s %9s %7s  %s\n", "workload", "prompt", "reply", "draft",
           "tokens/pass", "tokens/s", "spread", "against off (range)");
}

static void print_rows(const char *name, const trial *result) {
    for (int i = 0; i < TRIAL_SHAPES; i++) {
        const shape_result *shape = &result->shapes[i];
        if (i == TRIAL_OFF)
            printf("%-9s %6d %6d", name, result->prompt_tokens, result->reply_tokens);
        else
            printf("%23s", "");
        printf("  %-6s %11.2f %9.1f %6.0f%%", shape->name, shape->per_pass.median,
               shape->per_second.median, spread_of(shape->per_second));
        if (i == TRIAL_OFF)
            puts(result->identical ? "" : "  THE REPLIES DIFFER");
        else if (result->loops)
            puts("  not counted: the reply loops");
        else
            printf("  %.2fx (%.2f-%.2f)\n", shape->ratio.median, shape->ratio.least,
                   shape->ratio.most);
    }
    fflush(stdout);
}

static void write_summary(buffer *out, const char *name, summary values) {
    buffer_format(out, "\"%s\": {\"median\": %.4f, \"min\": %.4f, \"max\": %.4f}", name,
                  values.median, values.least, values.most);
}

static void write_trial(buffer *out, const char *name, const trial *result) {
    buffer_format(out, "%s\n  \"%s\": {\"prompt_tokens\": %d, \"reply_tokens\": %d, ",
                  out->length ? "," : "", name, result->prompt_tokens, result->reply_tokens);
    buffer_format(out, "\"identical\": %s, \"loops\": %s,", result->identical ? "true" : "false",
                  result->loops ? "true" : "false");
    for (const shape_result *shape = result->shapes; shape < result->shapes + TRIAL_SHAPES;
         shape++) {
        buffer_format(out, "\n    \"%s\": {", shape->name);
        write_summary(out, "tokens_per_pass", shape->per_pass);
        buffer_add_text(out, ", ");
        write_summary(out, "tokens_per_second", shape->per_second);
        buffer_add_text(out, result->loops ? ", \"ratio\": null" : ", ");
        if (!result->loops) write_summary(out, "ratio", shape->ratio);
        buffer_add_text(out, "},");
    }
    buffer_add_text(out, "\n    \"reply\": ");
    json_write_string(out, buffer_view(&result->text));
    buffer_add_byte(out, '}');
}

static void print_json(const bough_model_info *model, const trial_options *options, slice trials) {
    printf(
        "{\"device\": \"%s\", \"threads\": %d, \"draft\": \"%s\", \"depth\": %d, \"repeats\": %d, "
        "\"temperature\": %g, \"max_tokens\": %d, \"workloads\": {%s}}\n",
        model->device, model->threads, model->draft, options->depth, options->repeats,
        options->temperature, options->max_tokens, trials.data);
}

static bool run_all(const runner *running, const workload *chosen, int count,
                    const trial_options *options, bool as_json, bough_error *error) {
    buffer trials = {0};
    bool ok = true, identical = true;
    if (!as_json) print_heading(running, options);
    for (int i = 0; ok && i < count; i++) {
        trial result;
        ok = trial_run(running, &chosen[i], options, &result, error);
        if (ok && as_json) write_trial(&trials, chosen[i].name, &result);
        if (ok && !as_json) print_rows(chosen[i].name, &result);
        identical &= result.identical;
        buffer_free(&result.text);
    }
    ok = ok && buffer_check(&trials, error);
    if (ok && as_json)
        print_json(bough_model_describe(running->model), options, buffer_view(&trials));
    if (ok && !as_json && identical) puts("\nEvery run of a workload gave the same reply.");
    buffer_free(&trials);
    return ok &&
           (identical || FAIL(error, BOUGH_INVALID,
                              "speculative decoding changed a reply, which is a bug in Bough"));
}

static bool check_depth(const runner *running, int depth, bough_error *error) {
    int context = bough_engine_context(running->engine);
    return depth < context ||
           FAIL(error, BOUGH_TOO_LONG, "--depth %d does not fit the context of %d tokens", depth,
                context);
}

bool bench_workloads(const bough_model_options *wanted, const char *names,
                     const trial_options *options, bool as_json, bough_error *error) {
    workload chosen[MAX_WORKLOADS];
    int count;
    runner running = {0};
    bool ok = workloads_choose(names, chosen, &count, error) &&
              runner_start(&running, wanted, &(bough_engine_options){.parallel = 1}, error) &&
              runner_check_chat(&running, error) && check_depth(&running, options->depth, error) &&
              trial_warm_up(&running, error) &&
              run_all(&running, chosen, count, options, as_json, error);
    runner_stop(&running);
    return ok;
}

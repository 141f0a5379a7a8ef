#include "cli/bench/bench_loops.h"

#include "base/numbers.h"
#include "bench/loops.h"
#include "cli/load.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sums the loops of one kind of step, or all of them if `step` is NULL. */
static void print_sum(const pass_loops *pass, const char *step, int threads) {
    loop_record sum = {0};
    int loops = 0;
    for (const loop_record *loop = pass->loops; loop < pass->loops + pass->count; loop++) {
        if (step && strcmp(loop->step, step) != 0) continue;
        loops += loop->tasks > 0;
        sum.tasks += loop->tasks;
        sum.task_seconds += loop->task_seconds;
        sum.longest_seconds = MAX(sum.longest_seconds, loop->longest_seconds);
        sum.serial_seconds += loop->serial_seconds;
        sum.modelled_seconds += loop->modelled_seconds;
    }
    double work = sum.task_seconds + sum.serial_seconds;
    printf("%-11s %6d %8d %11.3f %11.3f %10.3f %12.3f %9.0f%%\n", step ? step : "all", loops,
           sum.tasks, 1e3 * sum.task_seconds, 1e3 * sum.longest_seconds, 1e3 * sum.serial_seconds,
           1e3 * sum.modelled_seconds,
           sum.modelled_seconds > 0 ? 100 * work / threads / sum.modelled_seconds : 0);
}

static bool is_first_of_its_step(const pass_loops *pass, size_t index) {
    size_t first = 0;
    while (strcmp(pass->loops[first].step, pass->loops[index].step) != 0) first++;
    return first == index;
}

static void print_table(const bough_model_info *model, const speed_options *options,
                        const pass_loops *passes) {
    printf("device  %s, divided for %d threads and timed on one\n", model->device, model->threads);
    printf("model   %g us for each loop's barrier; memory bandwidth is left out\n",
           1e6 * BARRIER_SECONDS);
    printf("tests   after %d tokens of context, best of %d\n", options->depth, options->repeats);
    for (const pass_loops *pass = passes; pass < passes + LOOP_PASSES; pass++) {
        printf("\nrows %-6d %6s %8s %11s %11s %10s %12s %10s\n", pass->rows, "loops", "tasks",
               "task ms", "longest ms", "serial ms", "modelled ms", "efficiency");
        for (size_t i = 0; i < pass->count; i++)
            if (is_first_of_its_step(pass, i)) print_sum(pass, pass->loops[i].step, model->threads);
        print_sum(pass, NULL, model->threads);
    }
}

static void print_json(const bough_model_info *model, const speed_options *options,
                       const pass_loops *passes) {
    printf("{\"device\": \"%s\", \"threads\": %d, \"depth\": %d, \"barrier_us\": %g, \"passes\": [",
           model->device, model->threads, options->depth, 1e6 * BARRIER_SECONDS);
    for (const pass_loops *pass = passes; pass < passes + LOOP_PASSES; pass++) {
        printf("%s\n {\"rows\": %d, \"loops\": [", pass == passes ? "" : ",", pass->rows);
        for (const loop_record *loop = pass->loops; loop < pass->loops + pass->count; loop++)
            printf("%s\n  {\"step\": \"%s\", \"layer\": %d, \"tasks\": %d, \"task_us\": %.3f, "
                   "\"longest_us\": %.3f, \"serial_us\": %.3f, \"modelled_us\": %.3f}",
                   loop == pass->loops ? "" : ",", loop->step, loop->layer, loop->tasks,
                   1e6 * loop->task_seconds, 1e6 * loop->longest_seconds,
                   1e6 * loop->serial_seconds, 1e6 * loop->modelled_seconds);
        printf("]}");
    }
    puts("]}");
}

bool bench_loops(bough_model_options wanted, const speed_options *options, bool as_json,
                 bough_error *error) {
    found_models found;
    wanted.draft = "off";
    if (!wanted.device) wanted.device = "cpu";
    bough_model *model = cli_load(&wanted, &found, error);
    pass_loops passes[LOOP_PASSES] = {0};
    bool ok = model && loops_measure(model, options->depth, options->prefill_tokens,
                                     options->repeats, passes, error);
    if (ok) (as_json ? print_json : print_table)(bough_model_describe(model), options, passes);
    for (int i = 0; i < LOOP_PASSES; i++) free(passes[i].loops);
    bough_model_close(model);
    found_models_free(&found);
    return ok;
}

/* passes MODEL DRAFTER JOB...
 * Each job is "LENGTH TOKEN...": a greedy reply of that length to that prompt. The engine runs them
 * side by side on a clock by which all passes cost the same. Prints how many each reply took. */
#include "cli/cli.h"
#include "engine/engine.h"
#include "engine/load/model.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_JOBS = 64, MAX_PROMPT = 256, CONTEXT = 512, PARALLEL = 2 };

static float *(*real_run)(backend *self, const batch *work, bough_error *error);
static double seconds;

static double pass_clock(void) { return seconds; }

static float *counted_run(backend *self, const batch *work, bough_error *error) {
    seconds++;
    return real_run(self, work, error);
}

static bough_request *submit(bough_engine *engine, char *job, bough_error *error) {
    bough_token prompt[MAX_PROMPT];
    bough_request_options options = {prompt, 0, (int)strtol(job, &job, 10), .ignore_eos = true};
    while (*job && options.prompt_count < MAX_PROMPT)
        prompt[options.prompt_count++] = (bough_token)strtol(job, &job, 10);
    return bough_submit(engine, &options, error);
}

static bool print_passes(bough_request *request, bough_error *error) {
    if (!request) return false;
    bough_event event = {BOUGH_EVENT_TOKEN};
    while (event.kind == BOUGH_EVENT_TOKEN) bough_next(request, -1, &event);
    if (event.kind == BOUGH_EVENT_ERROR) *error = *event.error;
    printf("%d\n", event.usage.reply_passes);
    bough_request_close(request);
    return event.kind == BOUGH_EVENT_DONE;
}

static bool run_jobs(bough_model *model, char **jobs, int count, bough_error *error) {
    real_run = model->device->run;
    model->device->run = counted_run;
    bough_engine *engine =
        bough_engine_start(model, &(bough_engine_options){CONTEXT, PARALLEL}, error);
    if (!engine) return false;
    engine_set_clock(engine, pass_clock);
    bough_request *requests[MAX_JOBS];
    for (int i = 0; i < count; i++) requests[i] = submit(engine, jobs[i], error);
    bool ok = true;
    for (int i = 0; i < count; i++) ok = print_passes(requests[i], error) && ok;
    bough_engine_stop(engine);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 4 || argc - 3 > MAX_JOBS) return EXIT_USAGE;
    bough_error error;
    bough_model *model =
        bough_model_open(&(bough_model_options){argv[1], .threads = 1, .draft = argv[2]}, &error);
    bool ok = model && run_jobs(model, argv + 3, argc - 3, &error);
    bough_model_close(model);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}

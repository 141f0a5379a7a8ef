#include "cli/runner.h"

#include "base/units.h"
#include "cli/terminal.h"
#include "engine/loaded.h"

bool runner_start(runner *out, const bough_model_options *wanted,
                  const bough_engine_options *limits, bough_error *error) {
    *out = (runner){0};
    bough_model_options options = *wanted;
    options.context = limits->context;
    options.parallel = limits->parallel;
    out->model = cli_load(&options, &out->found, error);
    if (!out->model) return false;
    out->chat = chat_template_load(&out->model->text, out->model->vocabulary, &out->why_no_chat);
    out->engine = bough_engine_start(out->model, limits, error);
    return out->engine != NULL;
}

void runner_stop(runner *running) {
    bough_engine_stop(running->engine);
    if (running->chat) chat_template_free(running->chat);
    bough_model_close(running->model);
    hub_model_free(&running->found);
}

void runner_describe(const runner *running) {
    const bough_model_info *info = bough_model_describe(running->model);
    fputs("model    ", stderr);
    terminal_write(stderr, slice_of(running->found.name));
    fprintf(stderr, " (%s, %s)\n", info->architecture, size_in_words(info->weight_bytes).text);
    fprintf(stderr, "device   %s, %d thread%s\n", info->device, info->threads,
            info->threads == 1 ? "" : "s");
    fprintf(stderr, "context  %d tokens\n", bough_engine_context(running->engine));
}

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
    found_models_free(&running->found);
}

bool runner_check_chat(const runner *running, bough_error *error) {
    if (running->chat) return true;
    *error = running->why_no_chat;
    return FAIL_IN(error, "cannot chat with %s", running->found.model.name);
}

static void describe_drafter(const hub_model *found, const char *kind, FILE *out) {
    fputs("draft    ", out);
    if (found->name) {
        terminal_write(out, slice_of(found->name));
        fprintf(out, " (%s) and lookup\n", kind);
    } else {
        fprintf(out, "%s%s\n", kind, slice_is(slice_of(kind), "mtp") ? " and lookup" : "");
    }
}

void runner_describe(const runner *running, FILE *out) {
    const bough_model_info *info = bough_model_describe(running->model);
    fputs("model    ", out);
    terminal_write(out, slice_of(running->found.model.name));
    fprintf(out, " (%s, %s)\n", info->architecture, size_in_words(info->weight_bytes).text);
    describe_drafter(&running->found.drafter, info->draft, out);
    fprintf(out, "device   %s, %d thread%s\n", info->device, info->threads,
            info->threads == 1 ? "" : "s");
    fprintf(out, "context  %d tokens\n", bough_engine_context(running->engine));
}

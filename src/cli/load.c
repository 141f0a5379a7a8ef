#include "cli/load.h"

#include "base/machine.h"
#include "base/memory.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "engine/loaded.h"
#include "format/mix.h"
#include "hub/settings.h"

#include <string.h>

/* --quant wins over the :QUANT of a safetensors repository, in the model's name too. */
static bool override_quant(hub_model *found, const char *quant, bough_error *error) {
    char *name =
        memory_format(error, "%.*s:%s", (int)strcspn(found->name, ":"), found->name, quant);
    if (!name) return false;
    free(found->name);
    found->name = name;
    free(found->quant);
    found->quant = memory_text(quant, strlen(quant), error);
    return found->quant != NULL;
}

static void say(const char *line) {
    terminal_write(stderr, slice_of(line));
    fputc('\n', stderr);
}

bool cli_resolve(const char *model, hub_request request, hub_model *found, bough_error *error) {
    progress_bar bar = {0};
    request.free_memory = machine_free_memory();
    request.say = say;
    request.progress = progress_show;
    request.context = &bar;
    bool ok = hub_resolve(model, &request, found, error);
    progress_end(&bar);
    return ok;
}

static void warn_unprepared(const bough_error *why) {
    fputs("warning: going without a prepared copy (BOUGH_HOME sets its place): ", stderr);
    say(why->message);
}

static void report_prepared(const bough_model *model, const char *folder) {
    if (model->prepared == PREPARED_WITHOUT) warn_unprepared(&model->why_unprepared);
    if (model->prepared != PREPARED_WRITTEN && model->prepared != PREPARED_REPAIRED) return;
    fputs(model->prepared == PREPARED_WRITTEN ? "kept a prepared copy for later starts in "
                                              : "repaired the damaged prepared copy in ",
          stderr);
    say(folder);
}

bough_model *cli_load(const bough_model_options *wanted, hub_model *found, bough_error *error) {
    *found = (hub_model){0};
    if (wanted->quant && !mix_find(wanted->quant, error)) return NULL;
    hub_request request = {.quant = wanted->quant, .limits = {wanted->context, wanted->parallel}};
    if (!cli_resolve(wanted->path ? wanted->path : HUB_DEFAULT_MODEL, request, found, error) ||
        (wanted->quant && found->quant && !override_quant(found, wanted->quant, error)))
        return NULL;
    char folder[PATH_BYTES];
    bough_model_options options = *wanted;
    options.path = found->path;
    if (!options.quant) options.quant = found->quant;
    options.prepared_folder = hub_prepared_folder(folder, error) ? folder : NULL;
    if (options.quant && !options.prepared_folder) warn_unprepared(error);
    bough_model *model = bough_model_open(&options, error);
    if (model) report_prepared(model, folder);
    return model;
}

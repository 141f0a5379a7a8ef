#include "cli/load.h"

#include "base/machine.h"
#include "base/memory.h"
#include "checkpoint/tensors/quant_preset.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/terminal.h"
#include "engine/load/kept_tuning.h"
#include "engine/load/kv_choice.h"
#include "engine/load/model.h"
#include "engine/load/placement.h"
#include "hub/settings.h"
#include "server/http/log.h"

#include <string.h>

static const char WITHOUT_DRAFTER[] = "continuing without the catalog's drafter";

/* --quant overrides the :QUANT of a safetensors repository, in the model's name too. */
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
    terminal_write(log_stream(), slice_of(line));
    fputc('\n', log_stream());
}

/* Finds the free memory by which a quantisation is chosen. A drafter is small, and a local path
 * needs no choice, so neither waits for the GPU drivers to start. */
static bool find_memory(const char *model, hub_request *request, bough_error *error) {
    const bough_model_options *wanted = request->loading;
    device_wish wish = {wanted ? wanted->device : NULL, wanted ? wanted->gpu_layers : NULL};
    if (request->as_drafter || (model && (path_is_file(model) || path_is_folder(model))))
        wish = (device_wish){"cpu"};
    device_choice choice;
    if (!device_choose(&wish, &choice, error)) return false;
    uint64_t on_host = machine_free_memory(), mappable = machine_address_space_left();
    device_memory memory = device_memory_of(&choice, MIN(on_host, mappable));
    uint64_t cap = request->limits.max_memory ? request->limits.max_memory : UINT64_MAX;
    request->free_memory = MIN(memory.in_all, cap);
    request->gpu_memory = MIN(memory.on_gpus, cap);
    return true;
}

bool cli_resolve(const char *model, hub_request request, hub_model *found, bough_error *error) {
    progress_bar bar = {0};
    *found = (hub_model){0};
    if (!find_memory(model, &request, error)) return false;
    request.say = say;
    request.progress = progress_show;
    request.context = &bar;
    bool ok = hub_resolve(model, &request, found, error);
    progress_end(&bar);
    return ok;
}

static void warn_no_quant_cache(const bough_error *why) {
    cli_warn("continuing without a quantised copy (BOUGH_HOME sets its folder)", why);
}

static void report_quant_cache(const bough_model *model, const char *folder) {
    if (model->notes.quant_cache == QUANT_CACHE_WITHOUT)
        warn_no_quant_cache(&model->notes.why_no_quant_cache);
    if (model->notes.quant_cache != QUANT_CACHE_WRITTEN &&
        model->notes.quant_cache != QUANT_CACHE_REPAIRED)
        return;
    fputs(model->notes.quant_cache == QUANT_CACHE_WRITTEN
              ? "saved a quantised copy for later starts in "
              : "repaired the damaged quantised copy in ",
          log_stream());
    say(folder);
}

static bool is_auto(const char *choice) { return !choice || strcmp(choice, "auto") == 0; }

static bool names_a_model(const char *draft) {
    return !is_auto(draft) && strcmp(draft, "off") != 0 && strcmp(draft, "lookup") != 0 &&
           strcmp(draft, "mtp") != 0;
}

static bool find_named_drafter(const char *name, hub_model *found, bough_error *error) {
    if (!cli_resolve(name, (hub_request){.as_drafter = true}, found, error))
        return FAIL_IN(error, "--draft takes auto, off, lookup, mtp or a model");
    if (found->quant && strchr(name, ':'))
        fputs(
            "warning: the drafter's :QUANT is ignored: a drafter has its own quantisation preset\n",
            log_stream());
    return true;
}

/* The catalog's drafter is downloaded only if resolving its model contacted the hub, so that a
 * cached model never waits for the network. */
static void find_catalog_drafter(found_models *found) {
    const char *name = found->model.drafter;
    hub_request request = {.as_drafter = true, .cache_only = !found->model.asked_hub};
    bough_error why;
    if (!name || cli_resolve(name, request, &found->drafter, &why)) return;
    if (request.cache_only && why.status == BOUGH_NOT_FOUND)
        error_set(&why, why.status, "bough pull %s downloads it", name);
    cli_warn(WITHOUT_DRAFTER, &why);
}

static bool find_models(const bough_model_options *wanted, found_models *found,
                        bough_error *error) {
    hub_request request = {.quant = wanted->quant,
                           .limits = {wanted->context, wanted->parallel, wanted->max_memory},
                           .loading = wanted,
                           .with_drafter = is_auto(wanted->draft) || names_a_model(wanted->draft),
                           .with_vision = is_auto(wanted->mmproj)};
    /* The drafter is resolved first, so that a typo is reported before the larger download. */
    if ((wanted->quant && !quant_preset_find(wanted->quant, error)) ||
        !kv_check_names(wanted, error) ||
        (names_a_model(wanted->draft) &&
         !find_named_drafter(wanted->draft, &found->drafter, error)) ||
        !cli_resolve(wanted->path, request, &found->model, error))
        return false;
    if (is_auto(wanted->draft)) find_catalog_drafter(found);
    return !wanted->quant || !found->model.quant ||
           override_quant(&found->model, wanted->quant, error);
}

static bough_model *open_model(const bough_model_options *options, bough_error *error) {
    progress_bar bar = {0};
    bough_model *model = model_open(options, (load_progress){progress_show_load, &bar}, error);
    progress_end(&bar);
    return model;
}

/* Retries a failed load without the catalog's drafter. If that works, the drafter was at fault. */
static bough_model *open_alone(bough_model_options options, found_models *found,
                               bough_error *error) {
    bough_error why = *error;
    options.draft = "auto";
    bough_model *model = open_model(&options, error);
    if (model) cli_warn(WITHOUT_DRAFTER, &why);
    hub_model_free(&found->drafter);
    return model;
}

bough_model *cli_load(const bough_model_options *wanted, found_models *found, bough_error *error) {
    *found = (found_models){0};
    if (!find_models(wanted, found, error)) return NULL;
    char folder[PATH_BYTES], shaders[PATH_BYTES];
    bough_model_options options = *wanted;
    options.path = found->model.path;
    if (!options.quant) options.quant = found->model.quant;
    if (found->drafter.path) options.draft = found->drafter.path;
    options.shader_folder = hub_shader_folder(shaders, error) ? shaders : NULL;
    options.prepared_folder = hub_quant_cache_folder(folder, error) ? folder : NULL;
    if (options.quant && !options.prepared_folder) warn_no_quant_cache(error);
    bough_model *model = open_model(&options, error);
    if (!model && found->drafter.path && is_auto(wanted->draft))
        model = open_alone(options, found, error);
    if (model && model->notes.why_no_mtp.status)
        cli_warn("drafting with prompt lookup only", &model->notes.why_no_mtp);
    if (model) report_quant_cache(model, folder);
    if (model && hub_tuning_folder(folder, error)) kept_tuning_restore(model, folder);
    /* A machine without a GPU needs no warning. */
    const bough_error *note = model ? &model->placed->choice.note : NULL;
    if (note && note->status && note->status != BOUGH_NOT_FOUND) cli_warn("GPU", note);
    return model;
}

void cli_close(bough_model *model) {
    char folder[PATH_BYTES];
    bough_error ignored;
    if (model && hub_tuning_folder(folder, &ignored)) kept_tuning_save(model, folder);
    bough_model_close(model);
}

void found_models_free(found_models *found) {
    hub_model_free(&found->model);
    hub_model_free(&found->drafter);
}

#include "cli/load.h"

#include "base/memory.h"
#include "cli/progress.h"
#include "format/mix.h"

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

bough_model *cli_load(const bough_model_options *wanted, hub_model *found, bough_error *error) {
    *found = (hub_model){0};
    if (wanted->quant && !mix_find(wanted->quant, error)) return NULL;
    progress_bar bar = {0};
    bool ok = hub_resolve(wanted->path ? wanted->path : HUB_DEFAULT_MODEL, false, progress_show,
                          &bar, found, error);
    progress_end(&bar);
    if (!ok || (wanted->quant && found->quant && !override_quant(found, wanted->quant, error)))
        return NULL;
    bough_model_options options = *wanted;
    options.path = found->path;
    if (!options.quant) options.quant = found->quant;
    return bough_model_open(&options, error);
}

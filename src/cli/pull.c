#include "cli/options.h"
#include "cli/progress.h"

#include <stdio.h>
#include <stdlib.h>

int command_pull(int count, char **arguments) {
    const command_line syntax = {
        "pull OWNER/REPO[:QUANT]",
        "Downloads a model from Hugging Face into its cache, or updates it, and prints its path.",
        .min_operands = 1, .max_operands = 1};
    options_parse(&syntax, count, arguments);
    progress_bar bar = {0};
    hub_model model;
    bough_error error;
    bool ok = hub_resolve(arguments[0], true, progress_show, &bar, &model, &error);
    progress_end(&bar);
    if (!ok) return cli_fail(&error);
    puts(model.path);
    hub_model_free(&model);
    return EXIT_SUCCESS;
}

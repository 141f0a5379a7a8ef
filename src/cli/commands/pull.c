/* `bough pull`: downloads or updates a model, with its vision tower and drafter. */
#include "cli/load.h"

#include <stdio.h>
#include <stdlib.h>

int command_pull(int count, char **arguments) {
    const command_line syntax = {
        "pull ALIAS[:QUANT] | OWNER/REPO[:QUANT] | URL",
        "Downloads a model from Hugging Face into its cache, or updates it, and prints its path.\n"
        "An alias (bough doctor lists them) picks the best quantisation that fits this machine.\n"
        "Its mmproj file and the catalog's drafter for it come with it. A link to a model's page\n"
        "or to a GGUF file on the hub serves as a name too.",
        .min_operands = 1, .max_operands = 1};
    options_parse(&syntax, count, arguments);
    hub_model model, drafter = {0};
    bough_error error;
    if (!cli_resolve(arguments[0],
                     (hub_request){.pull = true, .with_drafter = true, .with_vision = true}, &model,
                     &error))
        return cli_fail(&error);
    hub_request companion = {.pull = true, .as_drafter = true};
    if (model.drafter && !cli_resolve(model.drafter, companion, &drafter, &error))
        cli_warn("the drafter was not downloaded", &error);
    puts(model.path);
    hub_model_free(&drafter);
    hub_model_free(&model);
    return EXIT_SUCCESS;
}

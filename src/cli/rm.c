#include "base/units.h"
#include "cli/options.h"
#include "hub/hub.h"

#include <stdlib.h>

int command_rm(int count, char **arguments) {
    const command_line syntax = {
        "rm OWNER/REPO[:QUANT]",
        "Removes a repository from the Hugging Face cache, or with QUANT just that model's files.",
        .min_operands = 1, .max_operands = 1};
    options_parse(&syntax, count, arguments);
    uint64_t freed;
    bough_error error;
    if (!hub_remove(arguments[0], &freed, &error)) return cli_fail(&error);
    printf("removed %s, freeing %s\n", arguments[0], size_in_words(freed).text);
    return EXIT_SUCCESS;
}

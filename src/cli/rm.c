#include "base/units.h"
#include "cli/options.h"
#include "hub/hub.h"

#include <stdlib.h>

int command_rm(int count, char **arguments) {
    const command_line syntax = {
        "rm ALIAS[:QUANT] | OWNER/REPO[:QUANT] | PATH",
        "Removes a repository from the Hugging Face cache, or with QUANT just that model's files,\n"
        "and their prepared copies. For a path, removes only the prepared copies.",
        .min_operands = 1, .max_operands = 1};
    options_parse(&syntax, count, arguments);
    hub_removal gone;
    bough_error error;
    if (!hub_remove(arguments[0], &gone, &error)) return cli_fail(&error);
    const char *copies = gone.copies == 1 ? "the prepared copy of " : "the prepared copies of ";
    printf("removed %s%s, freeing %s\n", gone.downloads ? "" : copies, arguments[0],
           size_in_words(gone.freed).text);
    return EXIT_SUCCESS;
}

#include "base/units.h"
#include "cli/options.h"
#include "hub/hub.h"

#include <stdlib.h>

int command_rm(int count, char **arguments) {
    const command_line syntax = {
        "rm ALIAS[:QUANT] | OWNER/REPO[:QUANT] | PATH",
        "Removes a repository from the Hugging Face cache, or with QUANT just that model's files,\n"
        "and their prepared copies. An alias's drafter goes with the last of its files. For a "
        "path,\n"
        "removes only the prepared copies.",
        .min_operands = 1, .max_operands = 1};
    options_parse(&syntax, count, arguments);
    hub_removal gone;
    bough_error error;
    if (!hub_remove(arguments[0], &gone, &error)) return cli_fail(&error);
    const char *copies = gone.copies == 1 ? "the prepared copy of " : "the prepared copies of ";
    printf("removed %s%s", gone.downloads ? "" : copies, arguments[0]);
    if (gone.drafter_removed) printf(" and its drafter %s", gone.drafter);
    printf(", freeing %s\n", size_in_words(gone.freed).text);
    if (gone.drafter && !gone.drafter_removed)
        fprintf(stderr, "its drafter stays; bough rm %s removes it\n", gone.drafter);
    return EXIT_SUCCESS;
}

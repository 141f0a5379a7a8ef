#include "base/numbers.h"
#include "base/units.h"
#include "cli/options.h"
#include "hub/hub.h"

#include <stdlib.h>
#include <string.h>

int command_list(int count, char **arguments) {
    const command_line syntax = {
        "list",
        "Lists the language models in the Hugging Face cache, by names that --model takes."};
    options_parse(&syntax, count, arguments);
    hub_entries models;
    bough_error error;
    if (!hub_list(&models, &error)) return cli_fail(&error);
    if (!models.count) fputs("No models yet; bough pull OWNER/REPO downloads one.\n", stderr);
    size_t width = 0;
    for (size_t i = 0; i < models.count; i++) width = MAX(width, strlen(models.items[i].name));
    for (size_t i = 0; i < models.count; i++) {
        const hub_entry *model = &models.items[i];
        printf("%-*s  %8s%s\n", (int)width, model->name, size_in_words(model->bytes).text,
               model->complete ? "" : "  incomplete");
    }
    hub_entries_free(&models);
    return EXIT_SUCCESS;
}

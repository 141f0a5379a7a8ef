/* `bough list`: lists downloaded models, quantised copies and the prompt cache. */
#include "base/numbers.h"
#include "base/units.h"
#include "cli/options.h"
#include "cli/terminal/terminal.h"
#include "engine/kv_cache/disk/folder.h"
#include "hub/catalog.h"
#include "hub/copies.h"
#include "hub/hub.h"
#include "hub/settings.h"

#include <stdlib.h>

static bool is_copy_of(const quant_cache_entry *copy, const hub_entry *model) {
    return strcmp(copy->header.source, model->path) == 0;
}

/* A quantised copy of a download is listed on the download's line, since its own name for `rm`
 * would be a long path. */
static bool is_of_a_download(const quant_cache_entry *copy, const hub_entries *models) {
    for (size_t i = 0; i < models->count; i++)
        if (is_copy_of(copy, &models->items[i])) return true;
    return false;
}

static void print_start(const char *name, size_t width, uint64_t bytes) {
    terminal_write(stdout, slice_of(name));
    printf("%*s  %8s", (int)(width - strlen(name)), "", size_in_words(bytes).text);
}

static void print_copy(const quant_cache_entry *copy) {
    printf("  %sprepared ", copy->complete ? "" : "partly ");
    terminal_write(
        stdout, slice_of(*copy->header.quant_preset ? copy->header.quant_preset : "(unreadable)"));
}

static void print_model(const hub_entry *model, size_t width, const quant_cache_entries *copies) {
    print_start(model->name, width, model->bytes);
    if (!model->complete) fputs("  incomplete", stdout);
    size_t repo = strcspn(model->name, ":");
    const catalog_entry *known = catalog_find_repo((slice){model->name, repo});
    if (known) printf("  alias %s%s", known->alias, model->name + repo);
    for (size_t i = 0; (known = catalog_at(i)); i++)
        if (known->drafter.repo && slice_is((slice){model->name, repo}, known->drafter.repo))
            printf("  drafter of %s", known->alias);
    for (size_t i = 0; i < copies->count; i++) {
        if (!is_copy_of(&copies->items[i], model)) continue;
        print_copy(&copies->items[i]);
        printf(" (%s)", size_in_words(copies->items[i].bytes).text);
    }
    putchar('\n');
}

/* Like the other lines, this one starts with the argument that `rm` takes. */
static void print_prompts(size_t width) {
    static const char NAME[] = "--prompts";
    char folder[PATH_BYTES];
    uint64_t bytes = 0;
    bough_error error;
    if (!hub_prompt_folder(folder, &error)) return; /* with no home folder there are none */
    if (!cache_folder_size(folder, &bytes, &error)) cli_warn("the prompt cache", &error);
    if (!bytes) return;
    print_start(NAME, MAX(width, strlen(NAME)), bytes);
    fputs("  the prompt cache, in ", stdout);
    terminal_write(stdout, slice_of(folder));
    putchar('\n');
}

static void print_all(const hub_entries *models, const quant_cache_entries *copies) {
    size_t width = 0;
    for (size_t i = 0; i < models->count; i++) width = MAX(width, strlen(models->items[i].name));
    for (size_t i = 0; i < copies->count; i++)
        if (!is_of_a_download(&copies->items[i], models))
            width = MAX(width, strlen(copies->items[i].header.source));
    for (size_t i = 0; i < models->count; i++) print_model(&models->items[i], width, copies);
    for (size_t i = 0; i < copies->count; i++) {
        const quant_cache_entry *copy = &copies->items[i];
        if (is_of_a_download(copy, models)) continue;
        print_start(copy->header.source, width, copy->bytes);
        print_copy(copy);
        putchar('\n');
    }
    print_prompts(width);
    if (!width)
        fputs("No models yet; bough doctor shows which fit, and bough pull downloads one.\n",
              stderr);
}

int command_list(int count, char **arguments) {
    const command_line syntax = {
        "list", "Lists the language models in the Hugging Face cache and the quantised copies, by\n"
                "names that --model and rm take, and then the prompt cache, if it holds anything."};
    options_parse(&syntax, count, arguments);
    hub_entries models;
    quant_cache_entries copies = {0};
    bough_error error;
    bool ok = hub_list(&models, &error) && hub_list_copies(&copies, &error);
    if (ok) print_all(&models, &copies);
    hub_entries_free(&models);
    quant_cache_entries_free(&copies);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}

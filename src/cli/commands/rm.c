/* `bough rm`: removes a download, a quantised copy or the prompt cache. */
#include "base/units.h"
#include "cli/options.h"
#include "engine/kv_cache/disk/folder.h"
#include "hub/hub.h"
#include "hub/settings.h"

#include <stdlib.h>

static int remove_prompts(void) {
    char folder[PATH_BYTES];
    uint64_t freed = 0;
    bough_error error;
    if (!hub_prompt_folder(folder, &error) || !cache_folder_clear(folder, &freed, &error))
        return cli_fail(&error);
    printf("removed the cached prompts in %s, freeing %s\n", folder, size_in_words(freed).text);
    return EXIT_SUCCESS;
}

static int remove_model(const char *name) {
    hub_removal gone;
    bough_error error;
    if (!hub_remove(name, &gone, &error)) return cli_fail(&error);
    const char *copies = gone.copies == 1 ? "the quantised copy of " : "the quantised copies of ";
    printf("removed %s%s, freeing %s\n", gone.downloads ? "" : copies, name,
           size_in_words(gone.freed).text);
    if (gone.drafter) fprintf(stderr, "its drafter stays; bough rm %s removes it\n", gone.drafter);
    return EXIT_SUCCESS;
}

int command_rm(int count, char **arguments) {
    bool prompts = false;
    const option options[] = {{"--prompts",
                               .help = "clear the prompt cache on disk instead of removing a model",
                               .flag = &prompts}};
    const command_line syntax = {
        .usage = "rm ALIAS[:QUANT] | OWNER/REPO[:QUANT] | PATH | --prompts",
        .summary =
            "Removes a repository from the Hugging Face cache, with its quantised copies. With\n"
            "QUANT, removes just that GGUF model, or the quantised copy that was made from\n"
            "safetensors. For a path, removes only the quantised copies.",
        .options = options,
        .option_count = 1,
        .max_operands = 1};
    bool has_model = options_parse(&syntax, count, arguments) > 0;
    if (has_model == prompts) options_refuse(&syntax, "give either a model or --prompts");
    return prompts ? remove_prompts() : remove_model(arguments[0]);
}

/* The entry point of `bough`, which dispatches to a subcommand. */
#include "base/numbers.h"
#include "base/topology.h"
#include "cli/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int command_version(int count, char **arguments) {
    options_parse(&(command_line){"version", "Prints the version."}, count, arguments);
    puts("bough " BOUGH_VERSION);
    return EXIT_SUCCESS;
}

static const struct {
    const char *name, *summary;
    int (*run)(int count, char **arguments);
} COMMANDS[] = {
    {"serve", "serve a model: a chat page, and OpenAI's and Anthropic's APIs", command_serve},
    {"run", "answer a prompt, or chat in the terminal", command_run},
    {"launch", "start a coding agent against the server", command_launch},
    {"pull", "download a model", command_pull},
    {"list", "list the downloaded models, quantised copies and prompt cache", command_list},
    {"rm", "remove a downloaded model, a quantised copy or the prompt cache", command_rm},
    {"doctor", "describe this machine, and which models fit it", command_doctor},
    {"bench", "measure a model's speed, and the gain from speculative decoding", command_bench},
    {"perplexity", "measure perplexity and KL divergence on a text", command_perplexity},
    {"version", "print the version", command_version},
};

static void print_commands(FILE *out) {
    fputs("usage: bough COMMAND [OPTIONS]\n\n", out);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        fprintf(out, "  %-12s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs("\nbough COMMAND --help lists a command's options.\n", out);
}

/* They find devices, which Bough does not ask hwloc for, and take milliseconds to load. */
static void skip_hwloc_plugins(void) {
    static const char PATH[] = "HWLOC_PLUGINS_PATH";
    if (getenv(PATH) || setenv(PATH, "", 0) != 0) return;
    topology_prepare();
    unsetenv(PATH);
}

int main(int argc, char **argv) {
    skip_hwloc_plugins();
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (strcmp(name, COMMANDS[i].name) == 0) return COMMANDS[i].run(argc - 2, argv + 2);
    if (strcmp(name, "--version") == 0) return command_version(0, NULL);
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_commands(stdout);
        return EXIT_SUCCESS;
    }
    if (*name) fprintf(stderr, "bough: unknown command '%s'\n", name);
    print_commands(stderr);
    return EXIT_USAGE;
}

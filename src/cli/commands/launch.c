/* `bough launch`: starts a coding agent against a running server, or against one of its own. */
#include "base/memory.h"
#include "base/numbers.h"
#include "cli/launch/agents.h"
#include "cli/service.h"

#include <stdlib.h>

#define DEFAULT_URL "http://127.0.0.1:8000"

enum { SMALL_CONTEXT = 16384 };

typedef struct {
    const coding_agent *agent;
    word_list own;
    const char *key;
    bool print;
    int status; /* the agent's exit status */
} launch;

static bool start_agent_with(launch *job, const char *url, const char *key, bough_error *error) {
    launch_target server;
    if (!target_ask(&server, url, key, error)) {
        if (error->status != BOUGH_NOT_FOUND) return false;
        return FAIL(error, BOUGH_NOT_FOUND,
                    "no server is running at %s. Either\n"
                    "  start one, in another terminal:  bough serve --model M\n"
                    "  or run one just for the agent:   bough launch %s --model M\n"
                    "bough doctor lists the models that fit this machine.",
                    server.url, job->agent->program);
    }
    if (server.context < SMALL_CONTEXT)
        fprintf(stderr,
                "warning: the context is only %d tokens, and an agent's own instructions may not "
                "fit\n",
                server.context);
    recipe steps = agent_recipe(job->agent, &server, job->own);
    bool ok = job->print ? recipe_print(&steps, error) : recipe_run(&steps, &job->status, error);
    recipe_free(&steps);
    return ok;
}

/* The option may list several keys, as a server's does. The agent gets the first. */
static bool start_agent(launch *job, const char *url, bough_error *error) {
    char *first = job->key ? memory_text(job->key, strcspn(job->key, ","), error) : NULL;
    bool ok = (first || !job->key) && start_agent_with(job, url, first, error);
    free(first);
    return ok;
}

static void drop_line(const char *line) { (void)line; }

/* The agent uses the terminal, so this server logs nothing. */
static bool serve_agent(launch *job, const bough_model_options *wanted,
                        const bough_engine_options *limits, bough_error *error) {
    service own;
    server_options options = {.host = "127.0.0.1", .api_key = job->key, .log = drop_line};
    if (!service_listen(&own, &options, error)) return false;
    bool ok =
        service_load(&own, wanted, NULL, limits, error) && runner_check_chat(&own.running, error);
    if (ok) runner_describe(&own.running, stderr);
    ok = ok && start_agent(job, server_listener(own.server)->url, error);
    service_stop(&own);
    return ok;
}

static bool has_model_options(const bough_model_options *wanted,
                              const bough_engine_options *limits) {
    return wanted->quant || wanted->threads || wanted->device || wanted->gpu_layers ||
           wanted->kv_type || wanted->key_type || wanted->value_type || wanted->draft ||
           wanted->mmproj || limits->context || limits->max_memory ||
           limits->cache_disk != DISK_BY_DEFAULT;
}

int command_launch(int count, char **arguments) {
    bough_model_options wanted = {0};
    bough_engine_options limits = {.cache_disk = DISK_BY_DEFAULT};
    launch job = {.key = service_default_key()};
    const char *url = NULL;
    const option options[] = {
        {"--url", NULL, "URL", "the server (default: " DEFAULT_URL ")", .text = &url},
        API_KEY_OPTION(job.key, "the server's API key; if a list, the first is used"),
        {"--print", NULL, NULL, "print the settings as shell commands, and start nothing",
         .flag = &job.print},
        MODEL_OPTIONS(wanted),
        DRAFT_OPTION(wanted),
        MMPROJ_OPTION(wanted),
        CONTEXT_OPTION(limits),
        MEMORY_OPTIONS(limits),
    };
    const command_line syntax = {"launch AGENT [OPTIONS] [-- THE AGENT'S ARGUMENTS]",
                                 "Starts " AGENT_NAMES " against a running server, or with\n"
                                 "--model against one that lasts as long as the agent. The agent's "
                                 "own files are not changed.",
                                 options,
                                 COUNT_OF(options),
                                 0,
                                 count};
    int operands = options_parse(&syntax, count, arguments);
    job.agent = operands ? agent_find(arguments[0]) : NULL;
    if (!job.agent) options_refuse(&syntax, "name an agent: " AGENT_NAMES);
    job.own = (word_list){arguments + 1, operands - 1};
    if (wanted.path && (url || job.print))
        options_refuse(&syntax, "%s is for a running server, and --model starts a new one",
                       url ? "--url" : "--print");
    if (!wanted.path && has_model_options(&wanted, &limits))
        options_refuse(&syntax, "a model's options need --model; a running server keeps its own");

    bough_error error;
    if (!job.print && !recipe_can_find(job.agent->program)) {
        error_set(&error, BOUGH_NOT_FOUND, "%s is not installed, or not on PATH. To install it: %s",
                  job.agent->program, job.agent->install);
        return cli_fail(&error);
    }
    bool ok = wanted.path ? serve_agent(&job, &wanted, &limits, &error)
                          : start_agent(&job, url ? url : DEFAULT_URL, &error);
    return ok ? job.status : cli_fail(&error);
}

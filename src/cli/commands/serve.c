/* `bough serve`: runs the HTTP server until it gets SIGINT or SIGTERM. */
#include "base/numbers.h"
#include "cli/service.h"
#include "cli/terminal/interrupt.h"
#include "engine/engine.h"
#include "server/http/log.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void print_request(const char *line) {
    time_t now = time(NULL);
    struct tm local = {0};
    localtime_r(&now, &local);
    fprintf(log_stream(), "%02d:%02d:%02d %s\n", local.tm_hour, local.tm_min, local.tm_sec, line);
}

static void print_ready(const runner *running, const listener *address) {
    flockfile(log_stream()); /* other threads are already logging requests */
    runner_describe(running, log_stream());
    if (running->model) {
        fprintf(log_stream(), "parallel %d\n", engine_memory(running->engine)->parallel);
        if (!running->chat) cli_warn("chat requests will be refused", &running->why_no_chat);
    }
    fprintf(log_stream(), "ready at %s (%sOpenAI base URL: %s/v1)\n", address->url,
            running->model ? "open it to chat; " : "", address->url);
    funlockfile(log_stream());
}

/* Signals are caught only once the model is loaded. Until then there are no requests to finish, so
 * a signal ends the process at once. */
static bool serve(const server_options *options, const bough_model_options *wanted,
                  const char *embed_model, const bough_engine_options *limits, bough_error *error) {
    service own;
    if (!service_listen(&own, options, error)) return false;
    const listener *address = server_listener(own.server);
    if (!address->loopback && !options->api_key)
        fputs("warning: listening beyond loopback without --api-key: anyone who can reach this "
              "port can use the model\n",
              log_stream());
    fprintf(log_stream(), "listening on %s; loading the model\n", address->url);
    bool ok = service_load(&own, wanted, embed_model, limits, error) &&
              interrupt_catch(SIGINT, error) && interrupt_catch(SIGTERM, error);
    if (ok) {
        print_ready(&own.running, address);
        while (!interrupt_take(-1)) continue;
        signal(SIGINT, SIG_DFL); /* a second Ctrl-C exits at once */
        fputs("shutting down\n", log_stream());
    }
    service_stop(&own);
    return ok;
}

static bool join_keys(const option_list *keys, buffer *out, bough_error *error) {
    for (int i = 0; i < keys->count; i++) buffer_format(out, "%s%s", i ? "," : "", keys->items[i]);
    return buffer_check(out, error);
}

int command_serve(int count, char **arguments) {
    bough_model_options wanted = {0};
    bough_engine_options limits = {.cache_disk = DISK_BY_DEFAULT};
    const char *embed_model = NULL;
    option_list keys = {0};
    server_options server = {
        .host = "127.0.0.1", .port = 8000, .api_key = service_default_key(), .log = print_request};
    const option options[] = {
        MODEL_OPTIONS(wanted),
        DRAFT_OPTION(wanted),
        MMPROJ_OPTION(wanted),
        {"--embed-model", NULL, "M",
         "a BERT model for /v1/embeddings; served alone if there is no --model",
         .text = &embed_model},
        CONTEXT_OPTION(limits),
        MEMORY_OPTIONS(limits),
        {"--parallel", "-np", "N", "max concurrent requests (default: up to 16, as they fit)",
         .integer = &limits.parallel, .low = 1, .high = 256},
        {"--host", NULL, "H", "address to listen on (default: 127.0.0.1)", .text = &server.host},
        {"--port", NULL, "P", "port to listen on, 0 for any free one (default: 8000)",
         .integer = &server.port, .low = 0, .high = 65535},
        {"--api-key", NULL, "KEY",
         "keys that clients must send, comma-separated or repeated (default: $BOUGH_API_KEY)",
         .list = &keys},
        {"--allow-origin", NULL, "LIST", "web origins that may call the API, comma-separated, or *",
         .text = &server.allow_origins},
        {"--allow-host", NULL, "LIST", "other host names for this server, comma-separated, or *",
         .text = &server.allow_hosts},
    };
    options_parse(&(command_line){"serve [OPTIONS]",
                                  "Serves a model: a chat page, and OpenAI's and Anthropic's APIs.",
                                  options, COUNT_OF(options)},
                  count, arguments);
    bough_error error;
    if (!log_start(&error)) return cli_fail(&error);
    buffer joined = {0};
    bool ok = join_keys(&keys, &joined, &error);
    if (keys.count) server.api_key = buffer_view(&joined).data;
    ok = ok && serve(&server, &wanted, embed_model, &limits, &error);
    int status = ok ? EXIT_SUCCESS : cli_fail(&error);
    buffer_free(&joined);
    log_flush();
    return status;
}

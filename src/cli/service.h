/* A server with its model, as `serve` and `launch` run it. */
#pragma once

#include "cli/runner.h"
#include "server/server.h"

/* The option table entry for a server's key. Its default is service_default_key(). */
/* clang-format off */
#define API_KEY_OPTION(key, help)                                                                  \
    {"--api-key", NULL, "KEY", help " (default: $BOUGH_API_KEY)", .text = &(key)}
/* clang-format on */

typedef struct {
    api_server *server;
    runner running;
    served_model served;
} service;

const char *service_default_key(void);
/* Listening comes first, so that a port in use is known before the slow load. */
bool service_listen(service *out, const server_options *options, bough_error *error);
/* As runner_start_with. Call service_stop afterwards, on failure too. */
bool service_load(service *self, const bough_model_options *wanted, const char *embed_model,
                  const bough_engine_options *limits, bough_error *error);
void service_stop(service *self);

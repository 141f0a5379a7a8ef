/* The request fields that steer generation: length, sampling and stops. */
#pragma once

#include "server/routes.h"

/* Fills in those members of `out`, starting from the model's defaults. `max_tokens` keeps its value
 * if the request has none. Call controls_free afterwards, on failure too. */
bool controls_from_call(const api_call *call, bough_request_options *out, bough_error *error);
void controls_free(bough_request_options *options);
/* Whether the request has "echo" with a "max_tokens" of 0. It then generates one token, which the
 * route drops. */
bool controls_want_only_echo(const json *body);

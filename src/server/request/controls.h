/* The request fields that steer generation: length, sampling and stops. */
#pragma once

#include "server/routes.h"

/* Fills in those members of `out`, from the model's defaults on; `max_tokens` keeps its value if
 * the request names none. Call controls_free afterwards, on failure too. */
bool controls_from_call(const api_call *call, bough_request_options *out, bough_error *error);
void controls_free(bough_request_options *options);
/* "echo" with a "max_tokens" of 0. That reads as one token, which the route leaves out. */
bool controls_want_only_echo(const json *body);

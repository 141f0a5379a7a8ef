/* Derives a request's scope. Only requests with the same scope share the engine's caches. */
#pragma once

#include "server/routes.h"

/* Writes a value for bough_request_options.scope from the API key, `cache_salt`, `user` and
 * `safety_identifier`. It stays empty for a request with none of them. */
bool scope_read(const api_call *call, buffer *out, bough_error *error);

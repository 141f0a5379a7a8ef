/* Errors: in Anthropic's shape under /v1/messages, and else in OpenAI's. Each one is also noted in
 * the log. */
#pragma once

#include "server/http.h"

void api_refuse(http_exchange *exchange, int status, const char *code, const char *message);
/* Responds with the status and code that fit the error. */
void api_fail(http_exchange *exchange, const bough_error *error);
/* Appends the same body, for a stream that is already open. */
void api_write_error(http_exchange *exchange, buffer *out, const bough_error *error);

/* Error responses: in Anthropic's format under /v1/messages, and otherwise in OpenAI's. A message
 * may quote the request, so only the client gets it. The log gets the error's code. */
#pragma once

#include "server/http/http.h"

void api_refuse(http_exchange *exchange, int status, const char *code, const char *message);
/* Responds with the status and code that fit the error. */
void api_fail(http_exchange *exchange, const bough_error *error);
/* Appends the same body, for a stream that is already open. */
void api_write_error(http_exchange *exchange, buffer *out, const bough_error *error);
/* Only adds the error's code to the log line, which the functions above also do. */
void api_note_error(http_exchange *exchange, const bough_error *error);

/* The table of what happens to each request field on each route: it is read, it has no effect, or
 * it is refused. The table covers the OpenAI and Anthropic SDKs, vLLM, SGLang, llama-server and
 * Ollama. */
#pragma once

#include "server/routes.h"

/* Fails with BOUGH_UNSUPPORTED if the body asks for something that its route cannot do. A field
 * that the table does not list for the route is named in the log, the first time that it is seen.
 */
bool field_table_check(const api_call *call, bough_error *error);

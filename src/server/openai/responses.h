/* Declarations shared by the files that parse and answer OpenAI's Responses API. */
#pragma once

#include "server/request/chat_fields.h"

/* The model sees a custom tool as a function of one string, CUSTOM_ARGUMENT, and a tool search that
 * the client runs as a function called SEARCH_FUNCTION. */
#define CUSTOM_ARGUMENT "input"
#define SEARCH_FUNCTION "tool_search"

/* In this server's own "compaction" item, "encrypted_content" is this prefix and then the summary
 * in plain text. */
#define SUMMARY_PREFIX "bough1:"

/* Defined in responses_request.c. */
chat_reader responses_read;
/* Whether the last item asks for a "compaction" item in place of a reply. */
bool responses_wants_compaction(const json *body);

/* Defined in responses_tools.c. The first reads the request's `tools`. The others read the `tools`
 * of an item that adds tools, and of a "configuration_update", and append to `lines` the text that
 * tells the model of the change. */
bool responses_declare_tools(const json *tools, tool_set *out, bough_error *error);
bool responses_add_tools(const json *tools, tool_set *out, buffer *lines, bough_error *error);
bool responses_update_tools(const json *update, tool_set *out, buffer *lines, bough_error *error);

/* What reading and answering OpenAI's Responses share. */
#pragma once

#include "server/request/chat_fields.h"

/* To the model, a custom tool is a function of this one string, and a search that the client runs
 * is a function of this name. */
#define CUSTOM_ARGUMENT "input"
#define SEARCH_FUNCTION "tool_search"

/* The "encrypted_content" of this server's own "compaction" item is the summary, after this. */
#define SUMMARY_PREFIX "bough1:"

/* responses_request.c */
chat_reader responses_read;
/* Whether the last item asks for a "compaction" item in place of a reply. */
bool responses_wants_compaction(const json *body);

/* responses_tools.c. The first reads the request's `tools`. The others read the `tools` of an item
 * that adds some, and of a "configuration_update", and append the lines that tell the model. */
bool responses_declare_tools(const json *tools, tool_set *out, bough_error *error);
bool responses_add_tools(const json *tools, tool_set *out, buffer *lines, bough_error *error);
bool responses_update_tools(const json *update, tool_set *out, buffer *lines, bough_error *error);

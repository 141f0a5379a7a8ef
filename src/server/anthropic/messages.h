/* Declarations shared by the files that parse and answer Anthropic's Messages API. */
#pragma once

#include "server/request/chat_fields.h"

/* If a client asks for reasoning to be hidden, the reasoning goes in the block's signature after
 * this prefix, so that it comes back with the next request. */
#define SIGNATURE_PREFIX "bough1:"

/* Defined in messages_request.c. */
chat_reader messages_read;

/* Defined in messages_tools.c. The first reads the request's `tools`. The second reads a
 * "tool_reference", "tool_addition" or "tool_removal" block into the current message. */
bool messages_declare_tools(const json *tools, tool_set *out, bough_error *error);
bool messages_change_tool(const json *block, transcript *out, bough_error *error);

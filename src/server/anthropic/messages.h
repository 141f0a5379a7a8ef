/* What reading and answering Anthropic's Messages share. */
#pragma once

#include "server/request/chat_fields.h"

/* Reasoning that a client asks not to see travels in the block's signature, after this. */
#define SIGNATURE_PREFIX "bough1:"

/* messages_request.c */
chat_reader messages_read;

/* messages_tools.c. The first reads the request's `tools`. The second reads a "tool_reference",
 * "tool_addition" or "tool_removal" block into the message that is being gathered. */
bool messages_declare_tools(const json *tools, tool_set *out, bough_error *error);
bool messages_change_tool(const json *block, transcript *out, bough_error *error);

/* The messages of Chat Completions, rewritten so that they hold only what the chat layer takes:
 * five roles, text, images and calls of functions. */
#pragma once

#include "server/request/chat_fields.h"

/* Sets the conversation's messages, and adds their images to `out->script`. Members that it does
 * not know pass through to the template, and conversation_check finds the faults in them. */
bool chat_messages_read(const json *messages, chat_fields *out, bough_error *error);

/* Rewrites the messages of Chat Completions so that they hold only what the chat layer takes: five
 * roles, text, images and function calls. */
#pragma once

#include "server/request/chat_fields.h"

/* Sets the conversation's messages, and adds their images to `out->script`. Unknown members pass
 * through to the template, and conversation_check validates them later. */
bool chat_messages_read(const json *messages, chat_fields *out, bough_error *error);

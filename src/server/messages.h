/* What reading and answering Anthropic's Messages share. */
#pragma once

#include "server/chat_fields.h"

/* Reasoning that a client asks not to see travels in the block's signature, after this. */
#define SIGNATURE_PREFIX "bough1:"

chat_reader messages_read;

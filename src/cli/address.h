/* A server's address, as users write it. */
#pragma once

#include "base/error.h"

enum { ADDRESS_BYTES = 512 };

/* Copies it without a final slash or /v1. False unless it is HTTP or HTTPS in plain characters. */
bool address_read(const char *given, char out[ADDRESS_BYTES]);

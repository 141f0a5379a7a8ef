/* Parses a server's URL from the command line. */
#pragma once

#include "base/error.h"

enum { ADDRESS_BYTES = 512 };

/* Copies the URL without a trailing slash or /v1. Returns false unless it is an HTTP or HTTPS URL
 * whose characters need no escaping. */
bool address_read(const char *given, char out[ADDRESS_BYTES]);

/* Names each unknown request field in the log, once in the life of the process. Thread-safe. */
#pragma once

#include "server/http/http.h"

/* The name may be anyone's text. Only so many names are remembered, and later ones are left out. */
void unknown_field_log(http_exchange *exchange, const char *name);

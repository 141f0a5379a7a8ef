/* Names each unknown request field in the log, once in the life of the process. Thread-safe. */
#pragma once

#include "server/http/http.h"

/* The name is untrusted. After a fixed number of different names, new ones are no longer logged. */
void unknown_field_log(http_exchange *exchange, const char *name);

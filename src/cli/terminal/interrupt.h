/* Records signals as requests to stop, so that they can be acted on outside the handler. */
#pragma once

#include "base/error.h"

/* From now on this signal is recorded, and no longer ends the process. */
bool interrupt_catch(int signal_number, bough_error *error);
/* Whether a caught signal has come since the last call, or comes within `wait_ms` (negative: wait
 * for one). False if none is being caught. */
bool interrupt_take(int wait_ms);

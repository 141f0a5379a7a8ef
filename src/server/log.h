/* A log that never makes its writers wait. Lines go into a bounded queue, and a thread of its own
 * writes them to standard error. While that is stuck and the queue is full, lines are dropped and
 * counted. There is one log in a process. */
#pragma once

#include "base/error.h"

/* Points `stderr` at the log, for the rest of the process. Call it before other threads start. */
bool log_start(bough_error *error);
/* Waits a moment for the queue to empty. Call it before the process exits. */
void log_flush(void);
uint64_t log_dropped_lines(void);

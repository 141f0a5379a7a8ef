/* A log that never makes its writers wait. Lines go into a bounded queue, and a thread of its own
 * writes them to standard error. While that is stuck and the queue is full, lines are dropped and
 * counted. There is one log in a process. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* Starts the queue, for the rest of the process. Call it before other threads start. */
bool log_start(bough_error *error);
/* Where messages go: the queue if it has been started, and else `stderr`. What is written to
 * `stderr` itself never waits in the queue, so a library's last words before a crash get out. */
FILE *log_stream(void);
/* Waits a moment for the queue to empty. Call it before the process exits. */
void log_flush(void);
uint64_t log_dropped_lines(void);

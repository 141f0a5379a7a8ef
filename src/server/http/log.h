/* A log that never blocks its writers. Lines go into a bounded queue, and a separate thread writes
 * them to standard error. If that blocks and the queue fills up, lines are dropped and counted. A
 * process has one log. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* Starts the queue, for the rest of the process. Call it before other threads start. */
bool log_start(bough_error *error);
/* The stream for messages: the queue if it has been started, or else `stderr`. Direct writes to
 * `stderr` bypass the queue, so a library's last message before a crash is not lost. */
FILE *log_stream(void);
/* Waits a moment for the queue to empty. Call it before the process exits. */
void log_flush(void);
uint64_t log_dropped_lines(void);

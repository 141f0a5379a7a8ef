/* A server's processes: starting and stopping them, and their memory. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

typedef struct {
    pid_t id;     /* 0 if there is none. It leads a process group */
    int lifeline; /* reads as ended once it and all that it started have gone */
} child;

/* Runs a shell command with $CONTEXT set, and appends its output to the file `log`. */
bool child_start(child *out, const char *command, int context, const char *log, bough_error *error);
bool child_has_ended(const child *self, int wait_ms);
/* Asks the group to end, and after half a minute makes it. A zeroed one may be stopped too. */
void child_stop(child *self);

/* The next two cover a process and its descendants. On macOS, the present use stands in for the
 * peak, and the arguments are unknown. */

/* The sum of their peaks of resident memory, in bytes; 0 if unknown. */
uint64_t process_peak_memory(pid_t id);
/* Lets the peaks start again from the present use, where that is permitted. */
void process_forget_peak(pid_t id);
/* Appends its arguments, with spaces between them. */
void process_add_command(pid_t id, buffer *out);

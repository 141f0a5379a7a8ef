/* Starts and stops a server's processes, and measures their memory. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

typedef struct {
    pid_t id;     /* 0 if there is none. The child leads its own process group */
    int lifeline; /* a pipe that reaches EOF once the child and its descendants have exited */
} child;

/* Runs a shell command with $CONTEXT set, and appends its output to the file `log`. */
bool child_start(child *out, const char *command, int context, const char *log, bough_error *error);
bool child_has_ended(const child *self, int wait_ms);
/* Sends SIGTERM to the group, and SIGKILL after at most 30 seconds. A zeroed child is ignored. */
void child_stop(child *self);

/* The next two functions cover a process and its descendants. On macOS, current use stands in for
 * the peak, and process_add_command adds nothing. */

/* The sum of their peak resident memory, in bytes; 0 if unknown. */
uint64_t process_peak_memory(pid_t id);
/* Resets the peaks to the current use, where that is permitted. */
void process_forget_peak(pid_t id);
/* Appends the process's command line, with spaces between the arguments. */
void process_add_command(pid_t id, buffer *out);

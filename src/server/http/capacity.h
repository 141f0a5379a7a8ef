/* How many connections the process's limits allow. Each takes a file descriptor, and address space
 * for its thread's stack. */
#pragma once

#include <stddef.h>

/* Raises the soft limit on open files as far as so many connections need and the hard limit allows.
 * Under a limit on address space, it also stops malloc from reserving much for each thread. */
void capacity_prepare(int connections);
/* NULL if there is room for one more connection, or else the name of the limit that is in the way.
 * `descriptor` is any open one. */
const char *capacity_shortage(int descriptor, size_t stack_bytes);

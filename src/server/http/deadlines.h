/* Closes connections that take too long to send a request. An idle timeout alone would let a client
 * hold a connection for ever by sending a byte now and then. */
#pragma once

#include "base/error.h"

typedef struct deadlines deadlines;
typedef struct deadline deadline;

/* Starts the thread that watches them. */
deadlines *deadlines_start(bough_error *error);
/* Every deadline must have been removed. */
void deadlines_stop(deadlines *all);

/* The socket is shut down once clock_seconds() passes `at`. NULL if memory is short. */
deadline *deadline_add(deadlines *all, int socket, double at);
/* Changes the deadline's time. INFINITY suspends it. */
void deadline_move(deadline *one, double at);
/* Call this before the socket is closed. */
void deadline_remove(deadlines *all, deadline *one);

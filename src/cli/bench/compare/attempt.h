/* Runs and scores one turn of a comparison: one test, once, on one server. */
#pragma once

#include "cli/bench/compare/comparison.h"

/* The context size that a server started with --start needs for a test. */
int attempt_context(const comparison *run, const server_test *test);
/* Sets run->scale from the token counts that a server reports. It must be running (see
 * contender_wake). */
bool attempt_find_scale(comparison *run, const contender *server, bough_error *error);
/* Runs the turn, stores its result and adds it to run->raw. A failed turn is recorded too. */
bool attempt_turn(comparison *run, int test, int round, int server, bough_error *error);

/* One server's turn at one test. */
#pragma once

#include "cli/bench/compare/comparison.h"

/* The context that a started server needs for a test. */
int attempt_context(const comparison *run, const server_test *test);
/* Sets run->scale from the counts of a server that is awake. */
bool attempt_find_scale(comparison *run, const contender *server, bough_error *error);
/* Fills in the turn and adds it to run->raw, also when it fails. */
bool attempt_turn(comparison *run, int test, int round, int server, bough_error *error);

/* The subcommands' entry points, and how they report errors. */
#pragma once

#include "base/error.h"

enum { EXIT_USAGE = 2 };

/* Each takes the arguments after its own name and returns the exit status. */
int command_serve(int count, char **arguments);
int command_run(int count, char **arguments);
int command_launch(int count, char **arguments);
int command_pull(int count, char **arguments);
int command_list(int count, char **arguments);
int command_rm(int count, char **arguments);
int command_doctor(int count, char **arguments);
int command_bench(int count, char **arguments);
int command_compare(int count, char **arguments); /* bench --compare */
int command_perplexity(int count, char **arguments);

/* Prints "bough: MESSAGE" on standard error and returns EXIT_FAILURE. */
int cli_fail(const bough_error *error);
/* Prints "warning: WHAT: " and the message's first line on standard error. */
void cli_warn(const char *what, const bough_error *why);

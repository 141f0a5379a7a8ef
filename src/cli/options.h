/* Command-line parsing from a table, which also yields the help text. */
#pragma once

#include "cli/cli.h"

enum { MAX_LISTED = 8 };

/* The values of an option that may be given several times. */
typedef struct {
    const char *items[MAX_LISTED];
    int count;
} option_list;

/* One row of an option table. Exactly one of the pointers from `flag` to `bytes` is set. An option
 * that is not given leaves that variable unchanged. */
typedef struct {
    const char *name;  /* "--threads" */
    const char *alias; /* "-t", or NULL */
    const char *value; /* "N", for the help text */
    const char *help;
    bool *flag;
    const char **text;
    option_list *list;
    int *integer;
    double *number;
    uint64_t *bytes;  /* a size such as 512M or 1.5GiB */
    double low, high; /* the allowed range of a number or size */
} option;

typedef struct {
    const char *usage;   /* "run [OPTIONS] [PROMPT]" */
    const char *summary; /* a sentence or two */
    const option *options;
    size_t option_count;
    int min_operands, max_operands;
} command_line;

/* Accepts "--name value", "--name=value" and "--". Moves the operands to the front of `arguments`
 * and returns their count. Exits after printing the help (status 0) or a usage error
 * (EXIT_USAGE). */
int options_parse(const command_line *syntax, int count, char **arguments);
/* Prints a usage error, and exits. */
_Noreturn void options_refuse(const command_line *syntax, const char *format, ...) PRINTF_LIKE(2);

#include "cli/cli.h"

#include "cli/terminal.h"

#include <stdlib.h>

int cli_fail(const bough_error *error) {
    fputs("bough: ", stderr);
    /* A message may quote a model file or a server, which must not steer the terminal. */
    terminal_write(stderr, slice_of(error->message));
    fputc('\n', stderr);
    return EXIT_FAILURE;
}

void cli_warn(const char *what, const bough_error *why) {
    slice line = {why->message, strcspn(why->message, "\n")};
    if (slice_ends_with(line, ":")) line.length--;
    fprintf(stderr, "warning: %s: ", what);
    terminal_write(stderr, line);
    fputc('\n', stderr);
}

#include "cli/cli.h"

#include "cli/terminal/terminal.h"
#include "server/http/log.h"

#include <stdlib.h>

int cli_fail(const bough_error *error) {
    fputs("bough: ", log_stream());
    /* A message may quote a model file or a server, so its control characters must not reach the
     * terminal. */
    terminal_write(log_stream(), slice_of(error->message));
    fputc('\n', log_stream());
    return EXIT_FAILURE;
}

void cli_warn(const char *what, const bough_error *why) {
    slice line = {why->message, strcspn(why->message, "\n")};
    if (slice_ends_with(line, ":")) line.length--;
    fprintf(log_stream(), "warning: %s: ", what);
    terminal_write(log_stream(), line);
    fputc('\n', log_stream());
}

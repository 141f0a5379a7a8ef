#include "cli/cli.h"

#include <stdio.h>
#include <stdlib.h>

int cli_fail(const bough_error *error) {
    fputs("bough: ", stderr);
    /* A message may quote a model file or a server, which must not steer the terminal. */
    for (const unsigned char *c = (const unsigned char *)error->message; *c; c++)
        fputc((*c < ' ' && *c != '\n') || *c == 0x7F ? '?' : *c, stderr);
    fputc('\n', stderr);
    return EXIT_FAILURE;
}

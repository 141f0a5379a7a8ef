#include "check.h"

#include <stdlib.h>
#include <string.h>

void check_failed(const char *what, const char *detail, const char *path, int line) {
    print_error("failed: %s %s\n", what, detail);
    _fail(path, line);
    abort();
}

void assert_error(const bough_error *error, bough_status status, const char *words) {
    if (error->status != status || !strstr(error->message, words))
        fail_msg("expected status %d with \"%s\", got %d: %s", status, words, error->status,
                 error->message);
}

/* Writes untrusted text to a terminal safely. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

/* Writes text so that it cannot send escape sequences. Newlines and tabs pass, carriage returns are
 * dropped, and other control characters and invalid bytes become visible symbols. */
void terminal_write(FILE *out, slice text);

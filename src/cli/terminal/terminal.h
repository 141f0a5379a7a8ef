/* Showing untrusted text. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

/* Writes text that cannot steer a terminal. Newlines and tabs pass, carriage returns are dropped,
 * and other control characters and bad bytes become visible symbols. */
void terminal_write(FILE *out, slice text);

/* A request's path is its prompt and its reply, a token for each position. */
#pragma once

#include <stdint.h>

/* Stands in a path for a row that is an image's embedding. */
enum { IMAGE_ROW = -1 };

/* What the prefix cache knows a position by: its token, or, where that does not tell all about the
 * row, a negative hash. Each row of an image has 63 bits of its own, so a page may end anywhere. */
typedef int64_t cache_mark;

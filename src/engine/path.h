/* A request's path is its prompt and its reply, a token for each position. */
#pragma once

#include <stdint.h>

/* Stands in a path for a row that is an image's embedding. */
enum { IMAGE_ROW = -1 };

/* How the prefix cache identifies a position. It is the token itself, or a negative hash if the
 * token does not fully determine the row, as in an image. Each row of an image has its own 63-bit
 * hash, so a page may end anywhere in one. */
typedef int64_t cache_mark;

/* A file that the build has compiled into the program; see cmake/embed.cmake. */
#pragma once

#include "base/buffer.h"

/* An array of embedded files ends with a NULL name. */
typedef struct {
    const char *name; /* without its folder */
    slice contents;   /* followed by a NUL */
} embedded_file;

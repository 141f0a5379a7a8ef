/* Public structs as callers have them, who may have been built with another version of bough.h. */
#pragma once

#include "base/error.h"

/* Copies the bytes that both structs have, and zeroes the rest of the target. */
void sized_copy(void *to, size_t to_size, const void *from, size_t from_size);
/* The same for a caller's options, which are refused if they are larger than ours. */
bool sized_read(void *own, size_t own_size, const void *given, size_t given_size,
                bough_error *error);

/* Fails unless a caller has left a struct's `reserved` zero. */
bool sized_check_zero(const void *bytes, size_t size, const char *name, bough_error *error);
#define CHECK_RESERVED(value, name, error)                                                         \
    sized_check_zero((value).reserved, sizeof(value).reserved, name, error)

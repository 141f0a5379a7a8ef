/* A GGUF file's metadata. Values live as long as the file's `gguf`. Every accessor accepts NULL,
 * an index out of range or a value of another kind, and then gives its fallback. */
#pragma once

#include "base/buffer.h"

typedef struct gguf gguf;
typedef struct gguf_value gguf_value;

const gguf_value *gguf_find(const gguf *metadata, const char *key);
/* An array's length; 1 for a plain value, which reads as item 0; 0 for NULL. */
size_t gguf_count(const gguf_value *value);
int64_t gguf_integer(const gguf_value *value, size_t index, int64_t fallback); /* booleans too */
double gguf_number(const gguf_value *value, size_t index, double fallback);    /* integers too */
/* Not NUL-terminated, and not checked for UTF-8. The fallback has NULL data. */
slice gguf_string(const gguf_value *value, size_t index);

/* A GGUF model as one file, or as the parts NAME-00001-of-0000N.gguf of llama-gguf-split. */
#pragma once

#include "checkpoint/formats/gguf_reader.h"

/* Opens the file that holds the model's metadata, given any part, as the first of `stored`. */
gguf *gguf_open_first_part(const char *path, tensor_index *stored, bough_error *error);
/* Adds the tensors of every part to `stored`, and finishes it. Call it once, and keep no string
 * from the metadata across the call. Errors name the file. */
bool gguf_list_parts(gguf *first, tensor_index *stored, bough_error *error);

/* Parsing a GGUF file, version 2 or 3: first its metadata, then its list of tensors. */
#pragma once

#include "checkpoint/tensors/tensor_index.h"

/* `in` must outlive the result. Errors name the file. */
gguf *gguf_open(const file *in, bough_error *error);
/* Adds the file's tensors to `stored`. Call it once, and keep no string from the
 * metadata across the call. */
bool gguf_list_tensors(gguf *metadata, tensor_index *stored, bough_error *error);
void gguf_close(gguf *metadata);

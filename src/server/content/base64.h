/* Decodes the files in requests, which come as base64, bare or in a data URL. */
#pragma once

#include "base/buffer.h"

/* Every text passed to these functions must be NUL-terminated. */
bool is_data_url(slice text);
/* Whether the text has only base64's digits and padding, with no white space. */
bool is_base64(slice text);
/* Where the base64 of a data URL starts; 0 if the text is no such URL. */
size_t base64_start(slice url);
/* Appends the file. A data URL's media type is often wrong, and is ignored. */
bool base64_read_file(slice text, buffer *out, bough_error *error);

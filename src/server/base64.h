/* Files as requests bring them: base64, bare or in a data URL. */
#pragma once

#include "base/buffer.h"

/* `text` must end with a NUL in both. */
bool is_data_url(slice text);
/* Appends the file. A data URL's media type is often wrong, and is ignored. */
bool base64_read_file(slice text, buffer *out, bough_error *error);

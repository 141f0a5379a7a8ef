/* Reads the images in requests, as data URLs or base64. No URL is fetched and no file is opened. */
#pragma once

#include "chat/transcript.h"

/* Decodes the base64 of an image part, in any of the APIs' formats, and adds the file to `out`. */
bool image_read_part(const json *part, image_list *out, bough_error *error);

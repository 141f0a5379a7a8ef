/* Images as requests bring them: data URLs and base64. Nothing is ever fetched or opened. */
#pragma once

#include "chat/transcript.h"

/* Adds the file of an image part, in the shape of any of the APIs. */
bool image_read_part(const json *part, image_list *out, bough_error *error);

/* Decodes image files to RGB pixels. The files are untrusted, and no library is allowed to print or
 * exit. Thread-safe. */
#pragma once

#include "base/buffer.h"

enum { MAX_IMAGE_PIXELS = 8192 * 8192, MAX_JPEG_SCANS = 100 };

typedef struct {
    int width, height;
    uint8_t *bytes; /* [row][column][red, green, blue]; release with free() */
} pixels;

/* Decodes JPEG, PNG and WebP, recognised by their first bytes. The result is rotated by the file's
 * EXIF orientation, and transparent pixels are blended onto white. The size is checked before
 * decoding. */
bool image_decode(slice contents, pixels *out, bough_error *error);

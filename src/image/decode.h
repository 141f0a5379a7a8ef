/* Image files to pixels. The files are untrusted, and no library prints or exits. Thread-safe. */
#pragma once

#include "base/buffer.h"

enum { MAX_IMAGE_PIXELS = 8192 * 8192, MAX_JPEG_SCANS = 100 };

typedef struct {
    int width, height;
    uint8_t *bytes; /* [row][column][red, green, blue]; release with free() */
} pixels;

/* Takes JPEG, PNG and WebP, known by their first bytes. The result is upright by the file's EXIF
 * orientation, and what was transparent lies on white. The size is checked before decoding. */
bool image_decode(slice contents, pixels *out, bough_error *error);

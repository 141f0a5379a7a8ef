/* The interface between decode.c and the reader of each image format. */
#pragma once

#include "image/decode.h"

typedef enum { COLOURS_RGB, COLOURS_RGBA, COLOURS_INVERTED_CMYK } colour_model;

/* An image as its file has it. The caller frees the pixels, after a failure too. */
typedef struct {
    pixels stored;
    colour_model colours;
    int orientation; /* EXIF's, from 1 to 8; anything else counts as 1 */
} raw_image;

static inline size_t raw_row_bytes(const raw_image *image) {
    return (size_t)image->stored.width * (image->colours == COLOURS_RGB ? 3 : 4);
}

/* Checks the size that a header claims, and makes room for the pixels. */
bool raw_allocate(raw_image *out, uint32_t width, uint32_t height, colour_model colours,
                  bough_error *error);

/* From an EXIF block, with or without the "Exif" that JPEG puts first; 0 if it gives none. */
int exif_orientation(slice block);

bool read_jpeg(slice contents, raw_image *out, bough_error *error);
bool read_png(slice contents, raw_image *out, bough_error *error);
bool read_webp(slice contents, raw_image *out, bough_error *error);

/* Resizes 8-bit RGB images, giving the same bytes as torchvision with antialiasing. */
#pragma once

#include "models/vision/vision.h"

/* Both images are [height][width][3]. The filter is Lanczos-3, or else bicubic. */
bool resize_rgb(const uint8_t *in, image_size from, uint8_t *out, image_size to, bool lanczos,
                bough_error *error);

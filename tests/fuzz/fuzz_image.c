/* An image file. The libraries that decode it are not traced; our use of them, and EXIF, are. */
#include "harness.h"
#include "image/formats.h"

#include <stdlib.h>

/* Between this and the limit, an image is only slow. */
enum { MOST_PIXELS = 1 << 14, PNG_SIGNATURE = 8, CHUNK_FRAME = 12 };

bool __real_raw_allocate(raw_image *out, uint32_t width, uint32_t height, colour_model colours,
                         bough_error *error);
bool __wrap_raw_allocate(raw_image *out, uint32_t width, uint32_t height, colour_model colours,
                         bough_error *error);

bool __wrap_raw_allocate(raw_image *out, uint32_t width, uint32_t height, colour_model colours,
                         bough_error *error) {
    uint64_t count = (uint64_t)width * height;
    if (count > MOST_PIXELS && count <= MAX_IMAGE_PIXELS) return FAIL_MEMORY(error);
    return __real_raw_allocate(out, width, height, colours, error);
}

static uint32_t crc_of(const uint8_t *bytes, size_t length) {
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * length; bit++)
        crc = crc >> 1 ^ ((crc ^ bytes[bit / 8] >> bit % 8) & 1 ? 0xEDB88320 : 0);
    return ~crc;
}

/* A chunk is a big-endian length, a name, its bytes, and a checksum of the last two. */
static void mend_png_checksums(uint8_t *bytes, size_t size) {
    for (size_t at = PNG_SIGNATURE, length; at + CHUNK_FRAME <= size; at += CHUNK_FRAME + length) {
        length = 0;
        for (int i = 0; i < 4; i++) length = length << 8 | bytes[at + i];
        if (length > size - at - CHUNK_FRAME) return;
        uint32_t crc = crc_of(bytes + at + 4, length + 4);
        for (int i = 0; i < 4; i++) bytes[at + 8 + length + i] = (uint8_t)(crc >> (24 - 8 * i));
    }
}

static void run(slice input) {
    exif_orientation(input);
    uint8_t *copy = malloc(input.length);
    memcpy(copy, input.data, input.length);
    if (slice_starts_with(input, "\x89PNG")) mend_png_checksums(copy, input.length);
    pixels image;
    bough_error error = {0};
    if (image_decode((slice){(const char *)copy, input.length}, &image, &error)) {
        INVARIANT(image.width > 0 && image.height > 0);
        volatile uint8_t last = image.bytes[(size_t)image.width * (size_t)image.height * 3 - 1];
        (void)last;
        free(image.bytes);
    } else {
        check_refusal(&error);
    }
    free(copy);
}

const fuzz_target TARGET = {NULL, run};

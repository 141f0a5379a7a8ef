#include "image/formats.h"

#include <webp/decode.h>

enum { FIRST_CHUNK = 12, CHUNK_HEADER = 8 };

static bool check_status(VP8StatusCode status, bough_error *error) {
    switch (status) {
    case VP8_STATUS_OK: return true;
    case VP8_STATUS_OUT_OF_MEMORY: return FAIL_MEMORY(error);
    case VP8_STATUS_NOT_ENOUGH_DATA:
        return FAIL(error, BOUGH_INVALID, "the WebP file is cut short");
    default: return FAIL(error, BOUGH_INVALID, "the WebP file is damaged");
    }
}

/* A chunk is a name, a little-endian length, and its bytes padded to an even count. */
static slice find_chunk(slice contents, const char *name) {
    for (size_t at = FIRST_CHUNK; at + CHUNK_HEADER <= contents.length;) {
        const char *chunk = contents.data + at;
        size_t length = 0;
        for (int i = CHUNK_HEADER - 1; i >= 4; i--) length = length << 8 | (uint8_t)chunk[i];
        at += CHUNK_HEADER;
        if (length > contents.length - at) break;
        if (memcmp(chunk, name, 4) == 0) return (slice){chunk + CHUNK_HEADER, length};
        at += length + length % 2;
    }
    return slice_of("");
}

bool read_webp(slice contents, raw_image *out, bough_error *error) {
    const uint8_t *bytes = (const uint8_t *)contents.data;
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return FAIL(error, BOUGH_UNSUPPORTED, "the installed libwebp is of another version");
    const WebPBitstreamFeatures *stated = &config.input;
    if (!check_status(WebPGetFeatures(bytes, contents.length, &config.input), error)) return false;
    if (stated->has_animation)
        return FAIL(error, BOUGH_UNSUPPORTED, "an animated WebP is not supported; send one frame");
    if (!raw_allocate(out, (uint32_t)stated->width, (uint32_t)stated->height,
                      stated->has_alpha ? COLOURS_RGBA : COLOURS_RGB, error))
        return false;
    size_t stride = raw_row_bytes(out);
    config.output.colorspace = stated->has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){out->stored.bytes, (int)stride, stride * (size_t)stated->height};
    out->orientation = exif_orientation(find_chunk(contents, "EXIF"));
    return check_status(WebPDecode(bytes, contents.length, &config), error);
}

#include "base/memory.h"
#include "base/numbers.h"
#include "image/formats.h"

#include <inttypes.h>

/* A side is limited because libpng holds two rows of up to 8 bytes a pixel, which in a thin image
 * take more memory than the pixels. With a longer side, an image within MAX_IMAGE_PIXELS would be
 * too thin for any vision tower. */
enum { MAX_SIDE = 1 << 17 };

typedef struct {
    const char *name;
    size_t offset;
    slice bytes;
    /* NULL for an unsupported format, which is listed so that the error can name it. */
    bool (*read)(slice contents, raw_image *out, bough_error *error);
} signature;

#define BYTES(literal)                                                                             \
    { (literal), sizeof(literal) - 1 }

/* clang-format off */
static const signature SIGNATURES[] = {
    {"JPEG", 0, BYTES("\xff\xd8\xff"), read_jpeg},
    {"PNG", 0, BYTES("\x89PNG"), read_png},
    {"WebP", 8, BYTES("WEBP"), read_webp},
    {"GIF", 0, BYTES("GIF8")},
    {"AVIF", 4, BYTES("ftypavi")},
    {"HEIC", 4, BYTES("ftyphe")},
    {"HEIF", 4, BYTES("ftypmif1")},
    {"HEIF", 4, BYTES("ftypmsf1")},
    {"MP4 or QuickTime", 4, BYTES("ftyp")},
    {"JPEG XL", 0, BYTES("\xff\x0a")},
    {"JPEG XL", 4, BYTES("JXL ")},
    {"JPEG 2000", 4, BYTES("jP  ")},
    {"TIFF", 0, BYTES("II*\0")},
    {"TIFF", 0, BYTES("MM\0*")},
    {"BMP", 0, BYTES("BM")},
    {"ICO", 0, BYTES("\0\0\1\0")},
    {"Photoshop", 0, BYTES("8BPS")},
    {"PDF", 0, BYTES("%PDF")},
    {"SVG", 0, BYTES("<svg")},
    {"SVG or other XML", 0, BYTES("<?xml")},
};
/* clang-format on */

static const signature *identify(slice contents) {
    for (const signature *at = SIGNATURES; at < SIGNATURES + COUNT_OF(SIGNATURES); at++)
        if (contents.length >= at->offset + at->bytes.length &&
            slice_equal((slice){contents.data + at->offset, at->bytes.length}, at->bytes))
            return at;
    return NULL;
}

bool raw_allocate(raw_image *out, uint32_t width, uint32_t height, colour_model colours,
                  bough_error *error) {
    if ((uint64_t)width * height > MAX_IMAGE_PIXELS)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "it has %" PRIu32 " x %" PRIu32 " pixels; the limit is %d in all", width,
                    height, MAX_IMAGE_PIXELS);
    if (MAX(width, height) > MAX_SIDE)
        return FAIL(error, BOUGH_INVALID,
                    "an image of %" PRIu32 " x %" PRIu32 " pixels is too thin", width, height);
    out->stored = (pixels){(int)width, (int)height};
    out->colours = colours;
    out->stored.bytes = memory_array(height, raw_row_bytes(out), error);
    return out->stored.bytes != NULL;
}

static uint8_t share_of(unsigned value, unsigned share) {
    return (uint8_t)((value * share + 127) / 255);
}

/* Converts RGBA or inverted CMYK to RGB, in place. */
static void flatten(raw_image *image) {
    uint8_t *bytes = image->stored.bytes;
    size_t count = (size_t)image->stored.width * (size_t)image->stored.height;
    for (size_t i = 0; i < count; i++) {
        uint8_t fourth = bytes[4 * i + 3];
        for (size_t c = 0; c < 3; c++) {
            uint8_t value = bytes[4 * i + c];
            bytes[3 * i + c] = image->colours == COLOURS_RGBA ? 255 - share_of(255 - value, fourth)
                                                              : share_of(value, fourth);
        }
    }
}

/* Orientations 5 to 8 exchange rows and columns. The two masks have a bit for each orientation that
 * reads the stored columns from the right, and the stored rows from below. */
static bool turn_upright(pixels *image, int orientation, bough_error *error) {
    enum {
        FROM_RIGHT = 1 << 2 | 1 << 3 | 1 << 7 | 1 << 8,
        FROM_BELOW = 1 << 3 | 1 << 4 | 1 << 6 | 1 << 7,
    };
    if (orientation < 2 || orientation > 8) return true;
    bool sideways = orientation >= 5;
    size_t width = (size_t)image->width, height = (size_t)image->height;
    uint8_t *turned = memory_array(width * height, 3, error);
    if (!turned) return false;
    for (size_t y = 0; y < height; y++)
        for (size_t x = 0; x < width; x++) {
            size_t across = FROM_RIGHT >> orientation & 1 ? width - 1 - x : x;
            size_t down = FROM_BELOW >> orientation & 1 ? height - 1 - y : y;
            size_t to = sideways ? across * height + down : down * width + across;
            memcpy(turned + 3 * to, image->bytes + 3 * (y * width + x), 3);
        }
    free(image->bytes);
    image->bytes = turned;
    if (sideways) *image = (pixels){image->height, image->width, turned};
    return true;
}

bool image_decode(slice contents, pixels *out, bough_error *error) {
    if (!contents.length) return FAIL(error, BOUGH_INVALID, "the file is empty");
    const signature *kind = identify(contents);
    if (!kind) return FAIL(error, BOUGH_UNSUPPORTED, "it is not a JPEG, PNG or WebP file");
    if (!kind->read)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "the format is %s, which is not supported; save it as JPEG, PNG or WebP",
                    kind->name);
    raw_image image = {0};
    bool ok = kind->read(contents, &image, error);
    if (ok && image.colours != COLOURS_RGB) flatten(&image);
    ok = ok && turn_upright(&image.stored, image.orientation, error);
    if (ok)
        *out = image.stored;
    else
        free(image.stored.bytes);
    return ok;
}

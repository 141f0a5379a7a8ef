#include "image/formats.h"

#include <png.h>

static void give_up(png_structp decoder, const char *words) {
    FAIL(png_get_error_ptr(decoder), BOUGH_INVALID, "the PNG file is damaged: %s", words);
    png_longjmp(decoder, 1);
}

static void ignore_warning(png_structp decoder, const char *words) { (void)decoder, (void)words; }

static void take_bytes(png_structp decoder, png_bytep out, size_t count) {
    slice *rest = png_get_io_ptr(decoder);
    if (count > rest->length) {
        FAIL(png_get_error_ptr(decoder), BOUGH_INVALID, "the PNG file is cut short");
        png_longjmp(decoder, 1);
    }
    memcpy(out, rest->data, count);
    *rest = (slice){rest->data + count, rest->length - count};
}

static void read_header(png_structp decoder, png_infop info) {
    png_set_user_limits(decoder, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    /* Text chunks and colour profiles are skipped, so they are never decompressed. */
    png_set_keep_unknown_chunks(decoder, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(decoder, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(decoder, info);
}

static bool read_pixels(png_structp decoder, png_infop info, raw_image *out, bough_error *error) {
    if (setjmp(png_jmpbuf(decoder))) return false;
    read_header(decoder, info);
    bool has_alpha = png_get_color_type(decoder, info) & PNG_COLOR_MASK_ALPHA ||
                     png_get_valid(decoder, info, PNG_INFO_tRNS);
    if (!raw_allocate(out, png_get_image_width(decoder, info), png_get_image_height(decoder, info),
                      has_alpha ? COLOURS_RGBA : COLOURS_RGB, error))
        return false;
    png_set_expand(decoder);
    png_set_strip_16(decoder);
    png_set_gray_to_rgb(decoder);
    int passes = png_set_interlace_handling(decoder);
    png_read_update_info(decoder, info);
    if (png_get_rowbytes(decoder, info) != raw_row_bytes(out))
        png_error(decoder, "its transparency does not fit its colours");
    for (; passes > 0; passes--)
        for (int y = 0; y < out->stored.height; y++)
            png_read_row(decoder, out->stored.bytes + (size_t)y * raw_row_bytes(out), NULL);

    png_read_end(decoder, info); /* EXIF may follow the pixels */
    png_bytep exif;
    png_uint_32 length;
    if (png_get_eXIf_1(decoder, info, &length, &exif))
        out->orientation = exif_orientation((slice){(const char *)exif, length});
    return true;
}

bool read_png(slice contents, raw_image *out, bough_error *error) {
    png_structp decoder =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, error, give_up, ignore_warning);
    png_infop info = png_create_info_struct(decoder);
    png_set_read_fn(decoder, &contents, take_bytes);
    bool ok = info ? read_pixels(decoder, info, out, error) : FAIL_MEMORY(error);
    png_destroy_read_struct(&decoder, &info, NULL);
    return ok;
}

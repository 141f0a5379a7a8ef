#include "image/formats.h"

#include "base/numbers.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>
/* jerror.h needs jpeglib.h to be included first. */
#include <jerror.h>

typedef struct {
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr faults;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    raw_image *out;
    bough_error *error;
} jpeg_reader;

static void give_up(j_common_ptr decoder) {
    jpeg_reader *reader = (jpeg_reader *)decoder;
    char words[JMSG_LENGTH_MAX];
    decoder->err->format_message(decoder, words);
    switch (decoder->err->msg_code) {
    case JERR_OUT_OF_MEMORY: FAIL_MEMORY(reader->error); break;
    case JWRN_JPEG_EOF: FAIL(reader->error, BOUGH_INVALID, "the JPEG file is cut short"); break;
    case JERR_BAD_PRECISION:
    case JERR_CONVERSION_NOTIMPL:
    case JERR_IMAGE_TOO_BIG:
    case JERR_SOF_UNSUPPORTED:
        FAIL(reader->error, BOUGH_UNSUPPORTED, "this kind of JPEG is not supported: %s", words);
        break;
    default: FAIL(reader->error, BOUGH_INVALID, "the JPEG file is damaged: %s", words);
    }
    longjmp(reader->escape, 1);
}

/* libjpeg only warns when it makes up missing pixels, so warnings are treated as errors. The
 * exceptions are those that cameras cause in intact files. */
static void judge_message(j_common_ptr decoder, int level) {
    int code = decoder->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_NOT_SEQUENTIAL &&
        code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM)
        give_up(decoder);
}

/* Limits the number of scans, because one of a few bytes costs a pass over the whole image. */
static void count_scans(j_common_ptr decoder) {
    jpeg_reader *reader = (jpeg_reader *)decoder;
    if (reader->decoder.input_scan_number <= MAX_JPEG_SCANS) return;
    FAIL(reader->error, BOUGH_UNSUPPORTED, "the JPEG file has more than %d scans", MAX_JPEG_SCANS);
    longjmp(reader->escape, 1);
}

/* Reads an APP1 segment where it lies: a length that counts its own two bytes, then EXIF or XMP.
 * Having the library save the segments would take time quadratic in their number. */
static boolean read_app1(j_decompress_ptr decoder) {
    raw_image *out = ((jpeg_reader *)decoder)->out;
    struct jpeg_source_mgr *source = decoder->src;
    const JOCTET *bytes = source->next_input_byte;
    size_t length = source->bytes_in_buffer < 2 ? 0 : (size_t)(bytes[0] << 8 | bytes[1]);
    length = MAX(length, 2);
    if (length > source->bytes_in_buffer) {
        ERREXIT(decoder, JWRN_JPEG_EOF);
        return FALSE;
    }
    if (!out->orientation && !decoder->input_scan_number)
        out->orientation = exif_orientation((slice){(const char *)bytes + 2, length - 2});
    source->next_input_byte += length;
    source->bytes_in_buffer -= length;
    return TRUE;
}

static bool read_pixels(jpeg_reader *reader, slice contents) {
    struct jpeg_decompress_struct *decoder = &reader->decoder;
    raw_image *out = reader->out;
    if (setjmp(reader->escape)) return false;
    jpeg_create_decompress(decoder);
    decoder->progress = &reader->progress;
    jpeg_mem_src(decoder, (const uint8_t *)contents.data, contents.length);
    jpeg_set_marker_processor(decoder, JPEG_APP0 + 1, read_app1);
    jpeg_read_header(decoder, TRUE);

    /* Every program that writes CMYK JPEGs inverts the values, as Photoshop does. */
    bool inks = decoder->num_components == 4;
    decoder->out_color_space = inks ? JCS_CMYK : JCS_RGB;
    if (!raw_allocate(out, decoder->image_width, decoder->image_height,
                      inks ? COLOURS_INVERTED_CMYK : COLOURS_RGB, reader->error))
        return false;
    jpeg_start_decompress(decoder);
    while (decoder->output_scanline < decoder->output_height) {
        JSAMPROW row = out->stored.bytes + decoder->output_scanline * raw_row_bytes(out);
        jpeg_read_scanlines(decoder, &row, 1);
    }
    return true;
}

bool read_jpeg(slice contents, raw_image *out, bough_error *error) {
    jpeg_reader reader = {.progress.progress_monitor = count_scans, .out = out, .error = error};
    reader.decoder.err = jpeg_std_error(&reader.faults);
    reader.faults.error_exit = give_up;
    reader.faults.emit_message = judge_message;
    bool ok = read_pixels(&reader, contents);
    jpeg_destroy_decompress(&reader.decoder);
    return ok;
}

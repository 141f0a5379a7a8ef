/* EXIF is a TIFF header and a directory of 12-byte entries: tag, type, count and value. */
#include "image/formats.h"

enum { ORIENTATION_TAG = 0x112, TYPE_LONG = 4, ENTRY_BYTES = 12 };

/* Reads a number in the TIFF header's byte order. Returns 0 past the end. */
static uint32_t number_at(slice tiff, size_t at, size_t bytes) {
    if (at > tiff.length || bytes > tiff.length - at) return 0;
    uint32_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | (uint8_t)tiff.data[at + (tiff.data[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

int exif_orientation(slice block) {
    static const char LABEL[] = "Exif\0";
    if (block.length >= sizeof LABEL && memcmp(block.data, LABEL, sizeof LABEL) == 0)
        block = (slice){block.data + sizeof LABEL, block.length - sizeof LABEL};
    if (!slice_starts_with(block, "MM") && !slice_starts_with(block, "II")) return 0;
    size_t directory = number_at(block, 4, 4), entry = directory + 2;
    uint32_t left = number_at(block, directory, 2);
    for (; left > 0 && entry < block.length; left--, entry += ENTRY_BYTES) {
        if (number_at(block, entry, 2) != ORIENTATION_TAG) continue;
        bool is_long = number_at(block, entry + 2, 2) == TYPE_LONG;
        return (int)(number_at(block, entry + 8, is_long ? 4 : 2) & UINT16_MAX);
    }
    return 0;
}

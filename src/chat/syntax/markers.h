/* The characters and markers from which every reply syntax is made. */
#pragma once

#include "base/buffer.h"

/* Markers are often tokens of their own. In a parser's input each is one byte that UTF-8 never
 * uses, so no text can be mistaken for one. A syntax says how it spells each, and gives the last
 * three names and meanings of its own. */
#define THINK_OPEN "\xF8"
#define THINK_CLOSE "\xF9"
#define CALL_OPEN "\xFA"
#define CALL_CLOSE "\xFB"
#define OWN_MARKER_1 "\xFC"
#define OWN_MARKER_2 "\xFD"
#define OWN_MARKER_3 "\xFE"
enum { FIRST_MARKER = 0xF8, MARKER_COUNT = 7 };

/* The text of each marker, in the order above; NULL for those that a syntax lacks. */
typedef struct {
    const char *texts[MARKER_COUNT];
} marker_set;

static inline bool is_marker(char byte) { return (uint8_t)byte >= FIRST_MARKER; }

static inline const char *marker_text(const marker_set *markers, char marker) {
    return markers->texts[(uint8_t)marker - FIRST_MARKER];
}

/* Appends a byte, or the text of the marker that it stands for. */
static inline void marker_spell(const marker_set *markers, char byte, buffer *out) {
    if (is_marker(byte))
        buffer_add_text(out, marker_text(markers, byte));
    else
        buffer_add_byte(out, byte);
}

#define WHITE_SPACE " \t\r\n"

static inline bool is_white_space(char byte) { return byte && strchr(WHITE_SPACE, byte); }

static inline slice trim_space(slice text) {
    while (text.length && is_white_space(text.data[text.length - 1])) text.length--;
    while (text.length && is_white_space(text.data[0]))
        text = (slice){text.data + 1, text.length - 1};
    return text;
}

/* Whether a byte can be part of a tool's or parameter's name, in every syntax. */
static inline bool is_name_byte(char byte) {
    return (uint8_t)byte >= ' ' && !is_marker(byte) && !strchr("<>\"\\", byte);
}

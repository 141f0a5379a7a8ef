#include "chat/syntax/json_repair.h"

#include "base/utf8.h"

#include <ctype.h>
#include <stdlib.h>

/* Each reader below gets a non-empty text, and returns the number of bytes consumed, or this. */
enum { NEEDS_MORE = 0 };

/* On the stack of brackets, a parenthesis becomes this once a comma shows that it is a tuple. */
enum { TUPLE = ',' };

static bool is_one_of(char byte, const char *set) { return byte && strchr(set, byte); }

static size_t copy_byte(char byte, buffer *out) {
    buffer_add_byte(out, byte);
    return 1;
}

/* ---- Inside a string ---- */

/* An unknown escape, such as a regular expression's \d, keeps its backslash, as in Python. */
static size_t keep_backslash(buffer *out) {
    buffer_add_text(out, "\\\\");
    return 1;
}

/* JSON's \uXXXX, and Python's \xXX and \UXXXXXXXX. */
static size_t read_code_escape(slice text, bool ended, buffer *out) {
    char letter = text.data[1], digits[9] = {0};
    size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    for (size_t i = 0; i < count; i++) {
        if (2 + i == text.length) return ended ? keep_backslash(out) : NEEDS_MORE;
        digits[i] = text.data[2 + i];
        if (!isxdigit((uint8_t)digits[i])) return keep_backslash(out);
    }
    unsigned long code = strtoul(digits, NULL, 16);
    if (code > 0x10FFFF) return keep_backslash(out);
    if (letter == 'u')
        buffer_add(out, text.data, 2 + count);
    else if (code > 0xFFFF)
        utf8_add(out, (int32_t)code);
    else
        buffer_format(out, "\\u%04lx", code);
    return 2 + count;
}

static size_t read_escape(slice text, bool ended, buffer *out) {
    if (text.length == 1) return ended ? keep_backslash(out) : NEEDS_MORE;
    char letter = text.data[1];
    if (is_one_of(letter, "uxU")) return read_code_escape(text, ended, out);
    if (!is_one_of(letter, "'\"\\/bfnrt")) return keep_backslash(out);
    if (letter != '\'') buffer_add_byte(out, '\\');
    buffer_add_byte(out, letter);
    return 2;
}

static size_t read_in_string(json_repair *self, slice text, bool ended, buffer *out) {
    char byte = text.data[0];
    if (byte == '\\') return read_escape(text, ended, out);
    if (byte == self->quote) {
        self->quote = 0;
        buffer_add_byte(out, '"');
    } else if (byte == '"') {
        buffer_add_text(out, "\\\"");
    } else if ((uint8_t)byte < ' ') {
        buffer_format(out, "\\u%04x", byte);
    } else {
        marker_spell(self->markers, byte, out);
    }
    return 1;
}

/* ---- Outside of strings ---- */

static char innermost(const json_repair *self) {
    return self->depth && self->depth <= JSON_MAX_DEPTH ? self->brackets[self->depth - 1] : 0;
}

static bool expects_value(const json_repair *self) {
    return !self->last || is_one_of(self->last, "{[(,:");
}

static bool is_word_byte(char byte) {
    return (!(byte & 0x80) && isalnum(byte)) || is_one_of(byte, "_$.+-");
}

slice json_repair_word(slice word) {
    return slice_is(word, "True")    ? slice_of("true")
           : slice_is(word, "False") ? slice_of("false")
           : slice_is(word, "None")  ? slice_of("null")
                                     : word;
}

/* A number, a literal or a bare key. */
static size_t read_word(const json_repair *self, slice text, bool ended, buffer *out) {
    slice word = {text.data, 1};
    while (word.length < text.length && is_word_byte(text.data[word.length])) word.length++;
    if (word.length == text.length && !ended) return NEEDS_MORE;
    slice literal = json_repair_word(word);
    if (innermost(self) == '{' && is_one_of(self->last, "{,"))
        json_write_string(out, word);
    else
        buffer_add(out, literal.data, literal.length);
    return word.length;
}

static size_t read_comma(json_repair *self, slice text, bool ended, buffer *out) {
    size_t next = 1;
    while (next < text.length && is_white_space(text.data[next])) next++;
    if (next == text.length && !ended) return NEEDS_MORE;
    if (innermost(self) == '(') self->brackets[self->depth - 1] = TUPLE;
    bool trailing = next < text.length && is_one_of(text.data[next], "]})") && !expects_value(self);
    return trailing ? 1 : copy_byte(',', out);
}

static size_t open_bracket(json_repair *self, char bracket, buffer *out) {
    self->repeats_outermost |= self->depth && bracket == self->brackets[0];
    if (self->depth < JSON_MAX_DEPTH) self->brackets[self->depth] = bracket;
    self->depth++;
    return copy_byte(bracket == '(' ? '[' : bracket, out);
}

static size_t close_bracket(json_repair *self, char bracket, buffer *out) {
    bool ends_tuple = bracket == ')' && (innermost(self) == TUPLE || self->last == '(');
    self->done = --self->depth == 0;
    return copy_byte(ends_tuple ? ']' : bracket, out);
}

static size_t read_outside(json_repair *self, slice text, bool ended, buffer *out) {
    char byte = text.data[0];
    if (byte == '"' || (byte == '\'' && expects_value(self))) {
        self->quote = byte;
        return copy_byte('"', out);
    }
    if (byte == ',') return read_comma(self, text, ended, out);
    if (is_word_byte(byte)) return read_word(self, text, ended, out);
    if (is_one_of(byte, "{[") || (byte == '(' && expects_value(self)))
        return open_bracket(self, byte, out);
    bool in_parentheses = innermost(self) == '(' || innermost(self) == TUPLE;
    if (self->depth && (is_one_of(byte, "}]") || (byte == ')' && in_parentheses)))
        return close_bracket(self, byte, out);
    marker_spell(self->markers, byte, out);
    return 1;
}

size_t json_repair_add(json_repair *self, slice text, bool ended, buffer *out) {
    size_t at = 0;
    while (at < text.length && !self->done) {
        slice rest = {text.data + at, text.length - at};
        bool outside = !self->quote;
        if (outside && self->ends && is_one_of(rest.data[0], self->ends)) {
            json_repair_close(self, out);
            self->done = true;
            break;
        }
        size_t used = (outside ? read_outside : read_in_string)(self, rest, ended, out);
        if (used == NEEDS_MORE) break;
        if (outside && !is_white_space(rest.data[0])) self->last = rest.data[0];
        at += used;
    }
    return at;
}

void json_repair_close(json_repair *self, buffer *out) {
    if (self->depth != 1 || self->quote || self->repeats_outermost || expects_value(self)) return;
    if (is_one_of(innermost(self), "{["))
        close_bracket(self, innermost(self) == '{' ? '}' : ']', out);
}

#include "chat/syntax/input.h"

#include "base/numbers.h"

#include <ctype.h>

/* ---- Adding ---- */

static void drop_front(buffer *text, size_t length) {
    if (!length) return;
    memmove(text->data, text->data + length, text->length - length);
    buffer_truncate(text, text->length - length);
}

/* The spelled marker that the text starts with, or may start with once more arrives; else 0. */
static char marker_ahead(const reply_input *in, slice text) {
    for (const char *marker = in->spelled; *marker; marker++) {
        slice wanted = slice_of(marker_text(in->markers, *marker));
        if (memcmp(text.data, wanted.data, MIN(text.length, wanted.length)) == 0) return *marker;
    }
    return 0;
}

void input_add(reply_input *in, slice characters) {
    drop_front(&in->text, in->at);
    in->at = 0;
    buffer_add(&in->held, characters.data, characters.length);
    size_t at = 0;
    while (at < in->held.length) {
        slice rest = {in->held.data + at, in->held.length - at};
        char marker = marker_ahead(in, rest);
        size_t length = marker ? strlen(marker_text(in->markers, marker)) : 1;
        if (length > rest.length) break;
        buffer_add_byte(&in->text, marker ? marker : rest.data[0]);
        at += length;
    }
    drop_front(&in->held, at);
    in->text.failed |= in->held.failed;
}

void input_add_marker(reply_input *in, char marker) {
    buffer_add(&in->text, in->held.data, in->held.length);
    buffer_truncate(&in->held, 0);
    if (marker) buffer_add_byte(&in->text, marker);
}

void input_free(reply_input *in) {
    buffer_free(&in->held);
    buffer_free(&in->text);
}

void input_take(reply_input *in, size_t length, buffer *out) {
    for (size_t end = in->at + length; in->at < end; in->at++)
        marker_spell(in->markers, in->text.data[in->at], out);
}

/* ---- Searching. The text ends with a NUL, which no pattern matches. ---- */

int patterns_add(pattern_list *list, patterns added) {
    for (; added && *added; added++) {
        INVARIANT(list->count < MAX_PATTERNS);
        list->items[list->count++] = *added;
    }
    return list->count;
}

static bool is_word_byte(char byte) {
    return byte > 0 && byte < 0x7F && (isalnum(byte) || strchr("_.-", byte));
}

static input_match match_one(slice text, bool ended, const char *pattern) {
    input_match found = {.length = SIZE_MAX};
    size_t at = 0;
    for (; *pattern; pattern++) {
        if (at == text.length && !ended) return (input_match){MATCH_UNSURE};
        size_t from = at;
        bool ok = true;
        switch (*pattern) {
        case '~': at += strspn(text.data + at, WHITE_SPACE); break;
        case '?': at += text.data[at] == '\n'; break;
        case '|': found.length = at; break;
        case '$': ok = at == text.length; break;
        case '*':
        case '@':
            while ((*pattern == '*' ? is_name_byte : is_word_byte)(text.data[at])) at++;
            if (!found.name.length) found.name = (slice){text.data + from, at - from};
            ok = at > from;
            break;
        default: ok = text.data[at++] == *pattern;
        }
        if (!ok) return (input_match){MATCH_NONE};
    }
    found.length = MIN(found.length, at);
    return found;
}

static input_match match_at(const reply_input *in, size_t at, patterns wanted) {
    slice rest = input_rest(in);
    /* A pattern that starts with white space has already failed at the start of this run. */
    bool inside_run = at > 0 && is_white_space(rest.data[at - 1]);
    for (int i = 0; wanted && wanted[i]; i++) {
        if (inside_run && wanted[i][0] == '~') continue;
        input_match found =
            match_one((slice){rest.data + at, rest.length - at}, in->ended, wanted[i]);
        if (found.pattern == MATCH_NONE) continue;
        found.before = at;
        if (found.pattern != MATCH_UNSURE) found.pattern = i;
        return found;
    }
    return (input_match){MATCH_NONE, at};
}

input_match input_starts(const reply_input *in, patterns wanted) { return match_at(in, 0, wanted); }

input_match input_find_further(const reply_input *in, patterns wanted, size_t *searched) {
    for (size_t at = *searched;; at++) {
        input_match found = match_at(in, at, wanted);
        if (found.pattern == MATCH_NONE && at < input_rest(in).length) continue;
        *searched = found.pattern >= 0 || in->ended ? 0 : at;
        return found;
    }
}

input_match input_find(const reply_input *in, patterns wanted) {
    return input_find_further(in, wanted, &(size_t){0});
}

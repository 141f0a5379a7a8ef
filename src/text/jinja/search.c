/* Finding, stripping, splitting and replacing, as Python's str does them. */
#include "text/jinja/text.h"

static bool matches_at(jinja_run *run, const string *text, size_t at, slice needle) {
    jinja_spend_bytes(run, needle.length);
    return memcmp(text->data + at, needle.data, needle.length) == 0;
}

size_t jinja_search(jinja_run *run, const string *text, slice needle, size_t from) {
    if (needle.length == 0) return from;
    while (from + needle.length <= text->length) {
        size_t places = text->length - needle.length - from + 1;
        const char *start = text->data + from, *found = memchr(start, needle.data[0], places);
        jinja_spend_bytes(run, found ? (size_t)(found - start) : places);
        if (!found) break;
        from += found - start;
        if (matches_at(run, text, from, needle)) return from;
        from++;
    }
    return NOT_FOUND;
}

size_t jinja_search_back(jinja_run *run, const string *text, slice needle, size_t to) {
    for (; to >= needle.length; to--)
        if (matches_at(run, text, to - needle.length, needle)) return to - needle.length;
    return NOT_FOUND;
}

/* Moves `at` towards `limit`, over the characters that are in the set or over those that are not.
 * A NULL set is white space. */
static size_t skip(jinja_run *run, const string *text, size_t at, size_t limit, const string *set,
                   bool members) {
    while (at != limit) {
        size_t next = at;
        int32_t code = at < limit ? jinja_next(run, text, &next) : jinja_previous(run, text, &next);
        slice character =
            at < next ? (slice){text->data + at, next - at} : (slice){text->data + next, at - next};
        bool member =
            set ? jinja_search(run, set, character, 0) != NOT_FOUND : jinja_is_space(code);
        if (member != members) break;
        at = next;
    }
    return at;
}

const string *jinja_strip(jinja_run *run, const string *text, const string *characters,
                          side sides) {
    size_t from = 0, to = text->length;
    if (sides & SIDE_LEFT) from = skip(run, text, from, to, characters, true);
    if (sides & SIDE_RIGHT) to = skip(run, text, to, from, characters, true);
    return jinja_cut(run, text, from, to);
}

/* The two offsets may come in either order. */
static void add_piece(jinja_run *run, list *pieces, const string *text, size_t a, size_t b) {
    string *piece = a < b ? jinja_cut(run, text, a, b) : jinja_cut(run, text, b, a);
    jinja_append(run, pieces, jinja_text(piece));
}

static void split_words(jinja_run *run, list *pieces, const string *text, int64_t most, side from) {
    size_t at = from == SIDE_LEFT ? 0 : text->length, limit = text->length - at;
    while ((at = skip(run, text, at, limit, NULL, true)) != limit) {
        size_t end =
            (int64_t)pieces->count == most ? limit : skip(run, text, at, limit, NULL, false);
        add_piece(run, pieces, text, at, end);
        at = end;
    }
}

static void split_at(jinja_run *run, list *pieces, const string *text, slice separator,
                     int64_t most, side from) {
    if (separator.length == 0) jinja_fail(run, "the separator is empty");
    bool forward = from == SIDE_LEFT;
    size_t at = forward ? 0 : text->length, limit = text->length - at;
    while ((int64_t)pieces->count != most) {
        size_t start = (forward ? jinja_search : jinja_search_back)(run, text, separator, at);
        if (start == NOT_FOUND) break;
        size_t end = start + separator.length;
        add_piece(run, pieces, text, at, forward ? start : end);
        at = forward ? end : start;
    }
    add_piece(run, pieces, text, at, limit);
}

list *jinja_split(jinja_run *run, const string *text, const string *separator, int64_t most,
                  side from) {
    list *pieces = jinja_new_list(run, 2);
    if (separator)
        split_at(run, pieces, text, jinja_bytes(separator), most, from);
    else
        split_words(run, pieces, text, most, from);
    for (size_t i = 0; from == SIDE_RIGHT && i < pieces->count / 2; i++) {
        value *near = &pieces->items[i], *far = &pieces->items[pieces->count - 1 - i], kept = *near;
        *near = *far;
        *far = kept;
    }
    return pieces;
}

static bool breaks_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

list *jinja_split_lines(jinja_run *run, const string *text, bool keep_ends) {
    list *lines = jinja_new_list(run, 2);
    size_t start = 0;
    for (size_t at = 0; at < text->length;) {
        size_t end = at;
        int32_t code = jinja_next(run, text, &at);
        if (!breaks_line(code)) continue;
        if (code == '\r' && at < text->length && text->data[at] == '\n') at++;
        add_piece(run, lines, text, start, keep_ends ? at : end);
        start = at;
    }
    if (start < text->length) add_piece(run, lines, text, start, text->length);
    return lines;
}

const string *jinja_replace(jinja_run *run, const string *text, const string *old,
                            const string *replacement, int64_t most) {
    size_t begin = jinja_begin(run), written = 0, from = 0;
    for (int64_t done = 0; done != most; done++) {
        size_t at = jinja_search(run, text, jinja_bytes(old), from);
        if (at == NOT_FOUND && done == 0) return jinja_as_markup(run, text, false);
        if (at == NOT_FOUND) break;
        jinja_write_part(run, text, written, at);
        jinja_write_string(run, replacement);
        from = written = at + old->length;
        if (from == text->length) break;
        if (old->length == 0) jinja_next(run, text, &from);
    }
    jinja_write_part(run, text, written, text->length);
    return jinja_end(run, begin);
}

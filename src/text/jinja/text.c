#include "text/jinja/text.h"

#include "base/numbers.h"
#include "base/utf8.h"

static void check_length(jinja_run *run, size_t length) {
    if (length > JINJA_MAX_TEXT)
        JINJA_FAIL_LIMIT(run, "the text is longer than %d MiB", JINJA_MAX_TEXT >> 20);
}

static void copy_marks(uint8_t *out, const string *text, size_t from, size_t to) {
    if (text->marks)
        memcpy(out, text->marks + from, to - from);
    else
        memset(out, text->plain, to - from);
}

void jinja_write_part(jinja_run *run, const string *text, size_t from, size_t to) {
    size_t at = run->text.length;
    check_length(run, at + to - from);
    jinja_spend_bytes(run, to - from);
    buffer_add(&run->text, text->data + from, to - from);
    buffer_add(&run->plain, text->data + from, to - from);
    if (!buffer_check(&run->text, run->error) || !buffer_check(&run->plain, run->error))
        jinja_escape(run);
    copy_marks((uint8_t *)run->plain.data + at, text, from, to);
}

void jinja_write_string(jinja_run *run, const string *text) {
    jinja_write_part(run, text, 0, text->length);
}

void jinja_write(jinja_run *run, slice bytes, bool plain) {
    jinja_write_part(run, &(string){.data = bytes.data, .plain = plain}, 0, bytes.length);
}

void jinja_write_ascii(jinja_run *run, const char *text, bool plain) {
    jinja_write(run, slice_of(text), plain);
}

void jinja_write_code(jinja_run *run, int32_t code, bool plain) {
    char bytes[8]; /* more than a character needs, so the buffer never grows */
    buffer encoded = {.data = bytes, .capacity = sizeof bytes};
    utf8_add(&encoded, code);
    jinja_write(run, buffer_view(&encoded), plain);
}

void jinja_write_spaces(jinja_run *run, int64_t count) {
    static const char spaces[] = "                                ";
    for (const int64_t most = sizeof spaces - 1; count > 0; count -= most)
        jinja_write(run, (slice){spaces, MIN(count, most)}, false);
}

static bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

static size_t count_characters(jinja_run *run, const char *data, size_t length) {
    jinja_spend(run, length / 8);
    size_t count = 0;
    for (size_t i = 0; i < length; i++) count += starts_character(data[i]);
    return count;
}

string *jinja_copy(jinja_run *run, slice text) {
    check_length(run, text.length);
    string *copy = jinja_allocate(run, sizeof *copy + text.length);
    *copy = (string){.data = memcpy(copy + 1, text.data, text.length),
                     .length = text.length,
                     .characters = count_characters(run, text.data, text.length)};
    return copy;
}

string *jinja_end(jinja_run *run, size_t begin) {
    size_t length = run->text.length - begin;
    string *built = jinja_copy(run, (slice){buffer_view(&run->text).data + begin, length});
    built->marks =
        memcpy(jinja_allocate(run, length), buffer_view(&run->plain).data + begin, length);
    buffer_truncate(&run->text, begin);
    buffer_truncate(&run->plain, begin);
    return built;
}

/* Scans the part that is kept or the parts that are dropped, whichever is shorter. */
static size_t characters_between(jinja_run *run, const string *text, size_t from, size_t to) {
    if (text->characters == text->length) return to - from;
    if (to - from < text->length / 2) return count_characters(run, text->data + from, to - from);
    return text->characters - count_characters(run, text->data, from) -
           count_characters(run, text->data + to, text->length - to);
}

string *jinja_cut(jinja_run *run, const string *text, size_t from, size_t to) {
    string *part = jinja_allocate(run, sizeof *part);
    *part = *text;
    part->data += from;
    if (part->marks) part->marks += from;
    part->length = to - from;
    part->characters = characters_between(run, text, from, to);
    return part;
}

/* Copies a string to its place in a room, whose second array holds the plain marks. */
static void settle(jinja_run *run, const string *text, char *place, const room *home) {
    if (text->data == place && text->home == home) return;
    jinja_spend_bytes(run, text->length);
    memcpy(place, text->data, text->length);
    copy_marks((uint8_t *)place + home->capacity, text, 0, text->length);
}

string *jinja_concatenate(jinja_run *run, const string *left, const string *right) {
    check_length(run, (size_t)left->length + right->length);
    room *home;
    char *data = jinja_place(run, (extent){left->data, left->length, left->home},
                             (extent){right->data, right->length, right->home}, 2, &home);
    settle(run, left, data, home);
    settle(run, right, data + left->length, home);
    string *joined = jinja_allocate(run, sizeof *joined);
    *joined = (string){data, (uint8_t *)data + home->capacity, left->length + right->length,
                       left->characters + right->characters, home};
    return joined;
}

const string *jinja_as_markup(jinja_run *run, const string *text, bool markup) {
    if (text->markup == markup) return text;
    string *same = jinja_cut(run, text, 0, text->length);
    same->markup = markup;
    return same;
}

const string *jinja_escape_html(jinja_run *run, const string *text) {
    static const char specials[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (text->markup) return text;
    jinja_spend(run, text->length);
    size_t begin = jinja_begin(run), written = 0;
    for (size_t at = 0; at < text->length; at++) {
        const char *special = memchr(specials, text->data[at], sizeof specials - 1);
        if (!special) continue;
        jinja_write_part(run, text, written, at);
        jinja_write_ascii(run, entities[special - specials], jinja_mark_at(text, at));
        written = at + 1;
    }
    jinja_write_part(run, text, written, text->length);
    return jinja_as_markup(run, jinja_end(run, begin), true);
}

int32_t jinja_next(jinja_run *run, const string *text, size_t *offset) {
    jinja_spend(run, 1);
    int32_t code;
    *offset += utf8_next(text->data + *offset, text->length - *offset, &code);
    return code;
}

int32_t jinja_previous(jinja_run *run, const string *text, size_t *offset) {
    while (!starts_character(text->data[--*offset])) continue;
    size_t at = *offset;
    return jinja_next(run, text, &at);
}

size_t jinja_offset(jinja_run *run, const string *text, size_t index) {
    if (text->characters == text->length) return index;
    size_t at = 0, after = text->characters - index;
    jinja_spend(run, MIN(index, after) / 2);
    if (index < after) {
        while (index > 0) index -= starts_character(text->data[++at]);
        return at;
    }
    for (at = text->length; after > 0;) after -= starts_character(text->data[--at]);
    return at;
}

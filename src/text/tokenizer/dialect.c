#include "text/tokenizer/dialect.h"

#include "base/numbers.h"
#include "base/printable.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MAX_REPEAT = 1024 };

/* Unicode's White_Space and the rest, as members of a class. PCRE2's \s also takes U+180E. */
#define SPACES                                                                                     \
    "\\t-\\r \\x{85}\\x{A0}\\x{1680}\\x{2000}-\\x{200A}\\x{2028}\\x{2029}\\x{202F}\\x{205F}"       \
    "\\x{3000}"
#define NOT_SPACES                                                                                 \
    "\\x{0}-\\x{8}\\x{E}-\\x{1F}!-\\x{84}\\x{86}-\\x{9F}\\x{A1}-\\x{167F}\\x{1681}-\\x{1FFF}"      \
    "\\x{200B}-\\x{2027}\\x{202A}-\\x{202E}\\x{2030}-\\x{205E}\\x{2060}-\\x{2FFF}"                 \
    "\\x{3001}-\\x{10FFFF}"

/* From PCRE2 10.40 on, a bare \p{Han} also matches characters that scripts share, such as CJK
 * punctuation. */
#define SCRIPT_PREFIX (PCRE2_MAJOR > 10 || PCRE2_MINOR >= 40 ? "sc=" : "")

typedef struct {
    slice rest;
    bool in_class;
    buffer *out;
    bough_error *error;
} translation;

/* The byte at an offset into what is left; 0 past the end. */
static char peek(const translation *t, size_t offset) {
    return offset < t->rest.length ? t->rest.data[offset] : '\0';
}

static bool is_one_of(char c, const char *set) { return c && strchr(set, c); }

/* The offset of the first byte from `offset` on that is not in the set. */
static size_t span(const translation *t, size_t offset, const char *set) {
    while (is_one_of(peek(t, offset), set)) offset++;
    return offset;
}

static bool skip(translation *t, size_t length) {
    t->rest = (slice){t->rest.data + length, t->rest.length - length};
    return true;
}

static bool copy(translation *t, size_t length) {
    buffer_add(t->out, t->rest.data, length);
    return skip(t, length);
}

static bool refuse(const translation *t, size_t length) {
    slice item = {t->rest.data, MIN(length, t->rest.length)};
    return FAIL(t->error, BOUGH_UNSUPPORTED, "\"%s\" in a regular expression is not supported",
                printable(item).text);
}

/* \p{NAME} or \P{NAME}, for a general category or a script. */
static bool property(translation *t) {
    size_t start = peek(t, 3) == '^' ? 4 : 3, end = start;
    while (peek(t, end) && peek(t, end) != '}') end++;
    if (peek(t, 2) != '{' || peek(t, end) != '}') return refuse(t, 3);
    bool is_category = end - start <= 2 && is_one_of(peek(t, start), "CLMNPSZ");
    copy(t, start);
    buffer_add_text(t->out, is_category ? "" : SCRIPT_PREFIX);
    return copy(t, end + 1 - start);
}

static bool escape(translation *t) {
    static const char hex[] = "0123456789abcdefABCDEF";
    char c = peek(t, 1);
    if (c == 'p' || c == 'P') return property(t);
    if (c == 's' || c == 'S') {
        if (t->in_class)
            buffer_add_text(t->out, c == 's' ? SPACES : NOT_SPACES);
        else
            buffer_add_text(t->out, c == 's' ? "[" SPACES "]" : "[^" SPACES "]");
        skip(t, 2);
        if (t->in_class && peek(t, 0) == '-') buffer_add_byte(t->out, '\\');
        return true;
    }
    if (c == 'u' && span(t, 2, hex) >= 6) {
        buffer_format(t->out, "\\x{%.4s}", t->rest.data + 2);
        return skip(t, 6);
    }
    if (c == 'x' && peek(t, 2) == '{') return copy(t, 3);
    if (c == 'x' && is_one_of(peek(t, 2), "01234567")) return copy(t, 3); /* else a raw byte */
    bool has_meaning = (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
    return c && (!has_meaning || is_one_of(c, "dDtnrfAz")) ? copy(t, 2) : refuse(t, 2);
}

static bool group(translation *t) {
    static const char *const openings[] = {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        if (slice_starts_with(t->rest, openings[i])) return copy(t, strlen(openings[i]));
    return is_one_of(peek(t, 1), "?*") ? refuse(t, 3) : copy(t, 1);
}

/* Translates a count in braces. In Oniguruma, {,n} is {0,n}, {n,m}+ is not possessive and {n}? is
 * not lazy. */
static bool repeat(translation *t) {
    size_t comma = span(t, 1, "0123456789");
    size_t end = peek(t, comma) == ',' ? span(t, comma + 1, "0123456789") : comma;
    if (peek(t, end) != '}' || span(t, 1, ",") == end) {
        buffer_add_byte(t->out, '\\');
        return copy(t, 1);
    }
    if (is_one_of(peek(t, end + 1), end == comma ? "+?" : "+")) return refuse(t, end + 2);
    /* The minimum count is limited, because a run that falls short of it is work that the
     * searcher's budget does not count. */
    for (size_t i = 1, least = 0; i < comma; i++) {
        least = 10 * least + (size_t)(peek(t, i) - '0');
        if (least > MAX_REPEAT) return refuse(t, end + 1);
    }
    copy(t, 1);
    if (comma == 1) buffer_add_byte(t->out, '0');
    return copy(t, end);
}

static bool next_item(translation *t) {
    char c = peek(t, 0);
    if (c == '\\') return escape(t);
    if (t->in_class) {
        if (c == '[' || (c == '&' && peek(t, 1) == '&')) return refuse(t, 2);
        t->in_class = c != ']';
        return copy(t, 1);
    }
    if (c == '[') {
        t->in_class = true;
        size_t first = peek(t, 1) == '^' ? 2 : 1;
        return copy(t, peek(t, first) == ']' ? first + 1 : first);
    }
    return c == '(' ? group(t) : c == '{' ? repeat(t) : copy(t, 1);
}

bool dialect_translate(slice source, buffer *out, bough_error *error) {
    translation t = {source, false, out, error};
    buffer_add_text(out, "(*LF)");
    while (t.rest.length)
        if (!next_item(&t)) return false;
    return buffer_check(out, error);
}

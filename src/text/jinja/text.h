/* Strings. Every operation keeps each byte's plain mark (see value.h). Offsets count bytes, and
 * indexes count characters. */
#pragma once

#include "text/jinja/value.h"

/* The two arguments for "%.*s" in an error. */
#define SHOWN(text) (int)((text)->length < 100 ? (text)->length : 100), (text)->data

static inline slice jinja_bytes(const string *text) { return (slice){text->data, text->length}; }
static inline bool jinja_mark_at(const string *text, size_t offset) {
    return text->marks && offset < text->length ? text->marks[offset] : text->plain;
}

/* text.c: making strings */

/* To build a string, call jinja_begin, write its parts, then take them with jinja_end. Whatever is
 * written and never taken becomes the template's output. */
static inline size_t jinja_begin(const jinja_run *run) { return run->text.length; }
void jinja_write(jinja_run *run, slice bytes, bool plain);
void jinja_write_ascii(jinja_run *run, const char *text, bool plain);
void jinja_write_code(jinja_run *run, int32_t code, bool plain);
void jinja_write_part(jinja_run *run, const string *text, size_t from, size_t to);
void jinja_write_string(jinja_run *run, const string *text);
void jinja_write_spaces(jinja_run *run, int64_t count);
string *jinja_end(jinja_run *run, size_t begin);

string *jinja_copy(jinja_run *run, slice text);
/* Shares the bytes. */
string *jinja_cut(jinja_run *run, const string *text, size_t from, size_t to);
string *jinja_concatenate(jinja_run *run, const string *left, const string *right);
const string *jinja_as_markup(jinja_run *run, const string *text, bool markup);
/* Escapes HTML, unless the text is markup already. */
const string *jinja_escape_html(jinja_run *run, const string *text);

/* Read the character at or before *offset, and move over it. */
int32_t jinja_next(jinja_run *run, const string *text, size_t *offset);
int32_t jinja_previous(jinja_run *run, const string *text, size_t *offset);
size_t jinja_offset(jinja_run *run, const string *text, size_t index);

/* search.c: finding, splitting and replacing */

#define NOT_FOUND SIZE_MAX
typedef enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 } side;

/* The offset of the first match at or after `from`, or of the last that ends by `to`. */
size_t jinja_search(jinja_run *run, const string *text, slice needle, size_t from);
size_t jinja_search_back(jinja_run *run, const string *text, slice needle, size_t to);
/* NULL for `characters` or `separator` means white space; a negative `most` means no limit. */
const string *jinja_strip(jinja_run *run, const string *text, const string *characters, side sides);
list *jinja_split(jinja_run *run, const string *text, const string *separator, int64_t most,
                  side from);
list *jinja_split_lines(jinja_run *run, const string *text, bool keep_ends);
const string *jinja_replace(jinja_run *run, const string *text, const string *old,
                            const string *replacement, int64_t most);

/* unicode.c: classes of characters, and case */

typedef enum {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZE,
    CASE_TITLE,      /* str.title: a word is a run of cased letters */
    CASE_TITLE_WORDS /* |title: a word follows a space, a hyphen or an opening bracket */
} case_change;

typedef enum {
    CLASS_SPACE,
    CLASS_ALPHA,
    CLASS_DIGIT,
    CLASS_ALNUM,
    CLASS_LOWER,
    CLASS_UPPER
} text_class;

bool jinja_is_space(int32_t code);
bool jinja_is_alphanumeric(int32_t code);
bool jinja_is_printable(int32_t code);
/* str.isspace() and its kin. */
bool jinja_is_class(jinja_run *run, const string *text, text_class wanted);
const string *jinja_change_case(jinja_run *run, const string *text, case_change change);

/* number.c: numbers as text */

void jinja_write_integer(jinja_run *run, int64_t number, bool plain);
/* The shortest digits that read back the same, laid out as Python does. */
void jinja_write_real(jinja_run *run, double number, bool plain);
/* "%.*f", whatever the locale. */
void jinja_write_fixed(jinja_run *run, double number, int64_t decimals, bool plain);
/* The length of the digits at the start of a text, with single underscores between them. */
size_t jinja_digits_length(slice text, int base);
/* Python's int(text, base) and float(text): false if the text is no such number. */
bool jinja_parse_integer(jinja_run *run, const string *text, int64_t base, int64_t *out);
bool jinja_parse_real(jinja_run *run, const string *text, double *out);

/* print.c and format.c */

/* \xNN, \uNNNN or \UNNNNNNNN. */
void jinja_write_escape(jinja_run *run, int32_t code, bool plain);
/* `pattern % arguments`. */
value jinja_format_percent(jinja_run *run, const string *pattern, value arguments);

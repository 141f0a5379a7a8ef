/* The methods of Python's str. */
#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

enum { MUST_FIND = 4 }; /* with a side, the variant of index() and rindex() */

static const string *optional_string(jinja_run *run, value v, const char *what) {
    return jinja_given(v) ? jinja_need_string(run, v, what) : NULL;
}

static int64_t limit_of(jinja_run *run, value v) {
    return jinja_need_integer(run, jinja_or(v, jinja_integer(-1)), "a count");
}

/* On markup, these methods would escape their arguments. */
static const string *not_markup(jinja_run *run, const string *text, const char *method) {
    if (text->markup) jinja_unsupported(run, "%s() of a string marked safe", method);
    return text;
}

value jinja_method_strip(jinja_run *run, const call *c) {
    const string *characters = optional_string(run, c->items[0], "what is stripped");
    return jinja_text(jinja_strip(run, jinja_to_string(run, c->self), characters, c->variant));
}

value jinja_method_case(jinja_run *run, const call *c) {
    return jinja_text(jinja_change_case(run, jinja_to_string(run, c->self), c->variant));
}

value jinja_method_justify(jinja_run *run, const call *c) {
    const string *text = jinja_to_string(run, c->self);
    int64_t width = jinja_need_integer(run, jinja_or(c->items[0], jinja_integer(80)), "a width");
    value fill = jinja_string(run, slice_of(" "), false);
    if (c->count > 1) fill = jinja_or(c->items[1], fill);
    if (jinja_need_string(run, fill, "the fill")->characters != 1)
        jinja_fail(run, "the fill must be one character");
    if (width <= text->characters) return jinja_text(text);
    int64_t spare = width - text->characters, before = c->variant == SIDE_LEFT ? 0 : spare;
    if (c->variant == SIDE_BOTH) before = spare / 2 + (spare & width & 1);
    value left = jinja_arithmetic(run, OP_MULTIPLY, fill, jinja_integer(before));
    value right = jinja_arithmetic(run, OP_MULTIPLY, fill, jinja_integer(spare - before));
    return jinja_arithmetic(run, OP_ADD, jinja_arithmetic(run, OP_ADD, left, jinja_text(text)),
                            right);
}

static value is_class(jinja_run *run, const call *c) {
    return jinja_bool(jinja_is_class(run, c->self.string, c->variant));
}

static value split(jinja_run *run, const call *c) {
    const string *separator = optional_string(run, c->items[0], "a separator");
    int64_t most = limit_of(run, c->items[1]);
    return jinja_sequence(KIND_LIST, jinja_split(run, c->self.string, separator, most, c->variant));
}

static value split_lines(jinja_run *run, const call *c) {
    return jinja_sequence(KIND_LIST,
                          jinja_split_lines(run, c->self.string, jinja_truth(c->items[0])));
}

static value partition(jinja_run *run, const call *c) {
    const string *text = c->self.string,
                 *separator = jinja_need_string(run, c->items[0], "a separator");
    const list *halves = jinja_split(run, text, separator, 1, c->variant);
    size_t from = c->variant == SIDE_LEFT ? text->length : 0, to = from;
    if (halves->count == 2) {
        from = halves->items[0].string->length;
        to = from + separator->length;
    }
    list *parts = jinja_new_list(run, 3);
    jinja_append(run, parts, jinja_text(jinja_cut(run, text, 0, from)));
    jinja_append(run, parts, jinja_text(jinja_cut(run, text, from, to)));
    jinja_append(run, parts, jinja_text(jinja_cut(run, text, to, text->length)));
    return jinja_sequence(KIND_TUPLE, parts);
}

static value replace(jinja_run *run, const call *c) {
    return jinja_text(jinja_replace(run, not_markup(run, c->self.string, "replace"),
                                    jinja_need_string(run, c->items[0], "what is replaced"),
                                    jinja_need_string(run, c->items[1], "a replacement"),
                                    limit_of(run, c->items[2])));
}

static value join(jinja_run *run, const call *c) {
    const string *separator = not_markup(run, c->self.string, "join");
    list parts = jinja_iterate(run, c->items[0]);
    size_t begin = jinja_begin(run);
    for (size_t i = 0; i < parts.count; i++) {
        if (i > 0) jinja_write_string(run, separator);
        jinja_write_string(run, jinja_need_string(run, parts.items[i], "what is joined"));
    }
    return jinja_text(jinja_end(run, begin));
}

/* The part of the string between the arguments `start` and `end`, and the index where it starts.
 * Returns NULL if `start` is past `end`, where Python does not find even an empty string. */
static const string *window(jinja_run *run, const call *c, int64_t *start) {
    value from = c->items[1], to = c->items[2], none = jinja_none();
    *start = jinja_slice(run, c->self, none, jinja_given(from) ? from : jinja_integer(0), none)
                 .string->characters;
    int64_t end = jinja_slice(run, c->self, none, to, none).string->characters;
    if (end < *start || (jinja_given(from) && from.integer > *start)) return NULL;
    return jinja_slice(run, c->self, from, to, none).string;
}

static bool has_affix(jinja_run *run, const string *text, value affix, side end) {
    slice wanted = jinja_bytes(jinja_need_string(run, affix, "a prefix or suffix"));
    jinja_spend_bytes(run, wanted.length);
    if (wanted.length > text->length) return false;
    size_t at = end == SIDE_LEFT ? 0 : text->length - wanted.length;
    return slice_equal(wanted, (slice){text->data + at, wanted.length});
}

static value has_any_affix(jinja_run *run, const call *c) {
    int64_t start;
    const string *text = window(run, c, &start);
    list choices =
        c->items[0].kind == KIND_TUPLE ? *c->items[0].list : (list){(value *)c->items, 1};
    for (size_t i = 0; text && i < choices.count; i++)
        if (has_affix(run, text, choices.items[i], c->variant)) return jinja_bool(true);
    return jinja_bool(false);
}

static value remove_affix(jinja_run *run, const call *c) {
    const string *text = c->self.string;
    if (!has_affix(run, text, c->items[0], c->variant)) return c->self;
    size_t length = c->items[0].string->length, from = c->variant == SIDE_LEFT ? length : 0;
    return jinja_text(jinja_cut(run, text, from, from + text->length - length));
}

static value find(jinja_run *run, const call *c) {
    slice needle = jinja_bytes(jinja_need_string(run, c->items[0], "what is looked for"));
    int64_t start;
    const string *text = window(run, c, &start);
    size_t at = NOT_FOUND;
    if (text)
        at = c->variant & SIDE_LEFT ? jinja_search(run, text, needle, 0)
                                    : jinja_search_back(run, text, needle, text->length);
    if (at != NOT_FOUND) return jinja_integer(start + jinja_cut(run, text, 0, at)->characters);
    if (c->variant & MUST_FIND) jinja_fail(run, "the substring is not found");
    return jinja_integer(-1);
}

static value count(jinja_run *run, const call *c) {
    slice needle = jinja_bytes(jinja_need_string(run, c->items[0], "what is counted"));
    int64_t start, found = 0;
    const string *text = window(run, c, &start);
    if (!text || needle.length == 0) return jinja_integer(text ? text->characters + 1 : 0);
    for (size_t at = 0; (at = jinja_search(run, text, needle, at)) != NOT_FOUND;
         at += needle.length)
        found++;
    return jinja_integer(found);
}

const builtin jinja_string_methods[] = {
    {"capitalize", jinja_method_case, NULL, 0, CASE_CAPITALIZE},
    {"center", jinja_method_justify, "width fillchar", 1, SIDE_BOTH},
    {"count", count, "sub start end", 1},
    {"endswith", has_any_affix, "suffix start end", 1, SIDE_RIGHT},
    {"find", find, "sub start end", 1, SIDE_LEFT},
    {"format", jinja_method_format, "*"},
    {"index", find, "sub start end", 1, SIDE_LEFT | MUST_FIND},
    {"isalnum", is_class, NULL, 0, CLASS_ALNUM},
    {"isalpha", is_class, NULL, 0, CLASS_ALPHA},
    {"isdigit", is_class, NULL, 0, CLASS_DIGIT},
    {"islower", is_class, NULL, 0, CLASS_LOWER},
    {"isspace", is_class, NULL, 0, CLASS_SPACE},
    {"isupper", is_class, NULL, 0, CLASS_UPPER},
    {"join", join, "iterable", 1},
    {"ljust", jinja_method_justify, "width fillchar", 1, SIDE_LEFT},
    {"lower", jinja_method_case, NULL, 0, CASE_LOWER},
    {"lstrip", jinja_method_strip, "chars", 0, SIDE_LEFT},
    {"partition", partition, "sep", 1, SIDE_LEFT},
    {"removeprefix", remove_affix, "prefix", 1, SIDE_LEFT},
    {"removesuffix", remove_affix, "suffix", 1, SIDE_RIGHT},
    {"replace", replace, "old new count", 2},
    {"rfind", find, "sub start end", 1, SIDE_RIGHT},
    {"rindex", find, "sub start end", 1, SIDE_RIGHT | MUST_FIND},
    {"rjust", jinja_method_justify, "width fillchar", 1, SIDE_RIGHT},
    {"rpartition", partition, "sep", 1, SIDE_RIGHT},
    {"rsplit", split, "sep maxsplit", 0, SIDE_RIGHT},
    {"rstrip", jinja_method_strip, "chars", 0, SIDE_RIGHT},
    {"split", split, "sep maxsplit", 0, SIDE_LEFT},
    {"splitlines", split_lines, "keepends"},
    {"startswith", has_any_affix, "prefix start end", 1, SIDE_LEFT},
    {"strip", jinja_method_strip, "chars", 0, SIDE_BOTH},
    {"title", jinja_method_case, NULL, 0, CASE_TITLE},
    {"upper", jinja_method_case, NULL, 0, CASE_UPPER},
    {"casefold"},
    {"encode"},
    {"expandtabs"},
    {"format_map"},
    {"isascii"},
    {"isdecimal"},
    {"isidentifier"},
    {"isnumeric"},
    {"isprintable"},
    {"istitle"},
    {"maketrans"},
    {"swapcase"},
    {"translate"},
    {"zfill"},
    {NULL},
};

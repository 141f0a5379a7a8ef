/* The filters that take a string or a number. */
#include "base/numbers.h"
#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

#include <math.h>

static value or_default(jinja_run *run, const call *c) {
    bool lacking =
        c->self.kind == KIND_UNDEFINED || (jinja_truth(c->items[1]) && !jinja_truth(c->self));
    return lacking ? jinja_or(c->items[0], jinja_string(run, slice_of(""), false)) : c->self;
}

static value to_string(jinja_run *run, const call *c) {
    return jinja_text(jinja_to_string(run, c->self));
}

static value safe(jinja_run *run, const call *c) {
    return jinja_text(jinja_as_markup(run, jinja_to_string(run, c->self), true));
}

static value escape(jinja_run *run, const call *c) {
    return jinja_text(jinja_escape_html(run, jinja_to_string(run, c->self)));
}

static value replace(jinja_run *run, const call *c) {
    int64_t most = jinja_given(c->items[2]) ? jinja_need_integer(run, c->items[2], "a count") : -1;
    return jinja_text(jinja_replace(run, jinja_to_string(run, c->self),
                                    jinja_to_string(run, c->items[0]),
                                    jinja_to_string(run, c->items[1]), most));
}

static value format(jinja_run *run, const call *c) {
    if (c->count > 0 && c->keywords) jinja_fail(run, "'format' takes values or names, not both");
    list fields = {(value *)c->items, c->count};
    return jinja_format_percent(run, jinja_to_string(run, c->self),
                                c->keywords ? jinja_mapping((dict *)c->keywords)
                                            : jinja_sequence(KIND_TUPLE, &fields));
}

const string *jinja_indentation(jinja_run *run, value width) {
    if (width.kind == KIND_STRING) return width.string;
    size_t begin = jinja_begin(run);
    jinja_write_spaces(run, jinja_need_integer(run, width, "an indent"));
    return jinja_end(run, begin);
}

static value indent(jinja_run *run, const call *c) {
    const string *text = jinja_need_string(run, c->self, "what is indented");
    const string *margin = jinja_indentation(run, jinja_or(c->items[0], jinja_integer(4)));
    const string *newline = jinja_string(run, slice_of("\n"), false).string;
    if (margin->markup) jinja_unsupported(run, "an indent marked safe");
    const list *lines = jinja_split_lines(run, jinja_concatenate(run, text, newline), false);
    size_t begin = jinja_begin(run);
    for (size_t i = 0; i < lines->count; i++) {
        const string *line = lines->items[i].string;
        if (i > 0) jinja_write_ascii(run, "\n", jinja_mark_at(line, 0));
        if (i == 0 ? jinja_truth(c->items[1]) : line->length > 0 || jinja_truth(c->items[2]))
            jinja_write_string(run, margin);
        jinja_write_string(run, line);
    }
    return jinja_text(jinja_as_markup(run, jinja_end(run, begin), text->markup));
}

static value truncate_text(jinja_run *run, const call *c) {
    const string *text = jinja_need_string(run, c->self, "what is truncated");
    value end = jinja_or(c->items[2], jinja_string(run, slice_of("..."), false));
    int64_t length = jinja_need_integer(run, jinja_or(c->items[0], jinja_integer(255)), "a length");
    int64_t leeway = jinja_given(c->items[3]) ? jinja_need_integer(run, c->items[3], "leeway") : 5;
    int64_t ending = jinja_need_string(run, end, "the ending")->characters;
    if (length < ending || leeway < 0)
        jinja_fail(run, "'truncate' has too little length or leeway");
    if (text->characters - length <= leeway) return c->self;
    size_t cut = jinja_offset(run, text, length - ending);
    size_t space = jinja_search_back(run, text, slice_of(" "), cut);
    if (space != NOT_FOUND && !jinja_truth(c->items[1])) cut = space;
    return jinja_arithmetic(run, OP_ADD, jinja_text(jinja_cut(run, text, 0, cut)), end);
}

static value count_words(jinja_run *run, const call *c) {
    const string *text = jinja_to_string(run, c->self);
    int64_t words = 0;
    bool inside = false;
    for (size_t at = 0; at < text->length;) {
        int32_t code = jinja_next(run, text, &at);
        bool letter = code == '_' || jinja_is_alphanumeric(code);
        words += letter && !inside;
        inside = letter;
    }
    return jinja_integer(words);
}

static bool holds_plain(value v) {
    if (v.kind != KIND_STRING) return v.plain;
    return v.string->marks ? memchr(v.string->marks, 1, v.string->length) != NULL : v.string->plain;
}

/* float(v), or false where Python would raise a TypeError or a ValueError. */
static bool read_real(jinja_run *run, value v, double *out) {
    jinja_need_defined(run, v);
    if (v.kind == KIND_STRING || v.kind == KIND_HUGE) return jinja_parse_real(run, v.string, out);
    if (jinja_is_number(v)) *out = jinja_as_real(v);
    return jinja_is_number(v);
}

static value to_real(jinja_run *run, const call *c) {
    double real;
    if (!read_real(run, c->self, &real)) return jinja_or(c->items[0], jinja_real(0));
    return jinja_marked(jinja_real(real), holds_plain(c->self));
}

static value to_integer(jinja_run *run, const call *c) {
    value v = c->self;
    int64_t base = jinja_need_integer(run, jinja_or(c->items[1], jinja_integer(10)), "a base");
    int64_t whole;
    double real;
    if (v.kind == KIND_HUGE) return v;
    if (jinja_is_whole(v)) {
        whole = v.integer;
    } else if (v.kind != KIND_STRING || !jinja_parse_integer(run, v.string, base, &whole)) {
        if (!read_real(run, v, &real) || !isfinite(real))
            return jinja_or(c->items[0], jinja_integer(0));
        whole = jinja_truncate(run, jinja_real(real));
    }
    return jinja_marked(jinja_integer(whole), holds_plain(v));
}

static value absolute(jinja_run *run, const call *c) {
    value number = jinja_signed(run, c->self, false);
    return jinja_signed(run, number, signbit(jinja_as_real(number)));
}

static value round_number(jinja_run *run, const call *c) {
    value number = jinja_signed(run, c->self, false),
          places = jinja_or(c->items[0], jinja_integer(0));
    slice method = c->items[1].kind == KIND_MISSING
                       ? slice_of("common")
                       : jinja_bytes(jinja_need_string(run, c->items[1], "a method"));
    if (jinja_need_integer(run, places, "a precision") < 0)
        jinja_unsupported(run, "rounding to a negative precision");
    if (slice_is(method, "common")) {
        if (number.kind != KIND_REAL) return number;
        size_t begin = jinja_begin(run);
        jinja_write_fixed(run, number.real, places.integer, false);
        jinja_parse_real(run, jinja_end(run, begin), &number.real);
        return number;
    }
    if (!slice_is(method, "ceil") && !slice_is(method, "floor"))
        jinja_fail(run, "'round' needs the method common, ceil or floor");
    double scale = pow(10, (double)places.integer), scaled = jinja_as_real(number) * scale;
    double whole = slice_is(method, "ceil") ? ceil(scaled) : floor(scaled);
    return jinja_marked(jinja_real(whole / scale + 0.0), number.plain); /* never -0.0 */
}

const builtin jinja_scalar_filters[] = {
    {"abs", absolute},
    {"capitalize", jinja_method_case, NULL, 0, CASE_CAPITALIZE},
    {"center", jinja_method_justify, "width", 0, SIDE_BOTH},
    {"d", or_default, "default_value boolean"},
    {"default", or_default, "default_value boolean"},
    {"e", escape},
    {"escape", escape},
    {"float", to_real, "default"},
    {"format", format, "*"},
    {"indent", indent, "width first blank"},
    {"int", to_integer, "default base"},
    {"lower", jinja_method_case, NULL, 0, CASE_LOWER},
    {"replace", replace, "old new count", 2},
    {"round", round_number, "precision method"},
    {"safe", safe},
    {"string", to_string},
    {"title", jinja_method_case, NULL, 0, CASE_TITLE_WORDS},
    {"tojson", jinja_filter_tojson, "ensure_ascii indent separators sort_keys"},
    {"trim", jinja_method_strip, "chars", 0, SIDE_BOTH},
    {"truncate", truncate_text, "length killwords end leeway"},
    {"upper", jinja_method_case, NULL, 0, CASE_UPPER},
    {"wordcount", count_words},
    {"attr"},
    {"filesizeformat"},
    {"forceescape"},
    {"pprint"},
    {"striptags"},
    {"urlencode"},
    {"urlize"},
    {"wordwrap"},
    {"xmlattr"},
    {NULL},
};

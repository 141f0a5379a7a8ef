/* The common forms of `pattern % values` and of pattern.format(). */
#include "base/numbers.h"
#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

typedef struct {
    const string *pattern;
    size_t at;
} reader;

typedef struct {
    bool left, zeros;
    int64_t width, precision; /* a precision of -1 is none */
} layout;

static char peek(const reader *in) {
    return in->at < in->pattern->length ? in->pattern->data[in->at] : '\0';
}

static bool accept(reader *in, char c) {
    bool found = peek(in) == c;
    in->at += found;
    return found;
}

/* Reads up to the first of `stops`, or to the end. */
static const string *read_until(jinja_run *run, reader *in, const char *stops) {
    size_t from = in->at;
    while (in->at < in->pattern->length && !(peek(in) && strchr(stops, peek(in)))) in->at++;
    jinja_spend(run, in->at - from);
    return jinja_cut(run, in->pattern, from, in->at);
}

static int64_t read_count(reader *in) {
    int64_t count = 0;
    for (; peek(in) >= '0' && peek(in) <= '9'; in->at++)
        count = MIN(count * 10 + (peek(in) - '0'), INT32_MAX);
    return count;
}

static layout read_layout(reader *in) {
    layout shape = {0};
    for (; peek(in) == '-' || peek(in) == '0'; in->at++)
        *(peek(in) == '-' ? &shape.left : &shape.zeros) = true;
    shape.width = read_count(in);
    shape.precision = accept(in, '.') ? read_count(in) : -1;
    return shape;
}

static const string *convert(jinja_run *run, char letter, int64_t precision, value v) {
    size_t begin = jinja_begin(run);
    bool whole = (letter == 'd' || letter == 'i') && precision < 0;
    if (letter == 's' || letter == 'r') {
        (letter == 's' ? jinja_print : jinja_print_repr)(run, v);
        const string *text = jinja_end(run, begin);
        if (precision < 0 || precision >= text->characters) return text;
        return jinja_cut(run, text, 0, jinja_offset(run, text, precision));
    }
    if (!whole && letter != 'f') jinja_unsupported(run, "this use of the format %%%c", letter);
    if (!jinja_is_number(v))
        jinja_fail(run, "%%%c needs a number, not %s", letter, jinja_type_name(v));
    if (whole)
        jinja_write_integer(run, jinja_truncate(run, v), v.plain);
    else
        jinja_write_fixed(run, jinja_as_real(v), precision < 0 ? 6 : precision, v.plain);
    return jinja_end(run, begin);
}

static void write_field(jinja_run *run, layout shape, char letter, value v) {
    const string *text = convert(run, letter, shape.precision, v);
    int64_t padding = shape.width - text->characters;
    bool zeros = shape.zeros && !shape.left && letter != 's' && letter != 'r';
    size_t sign = zeros && text->data[0] == '-';
    jinja_write_part(run, text, 0, sign);
    for (; zeros && padding > 0; padding--) jinja_write_ascii(run, "0", v.plain);
    if (!shape.left) jinja_write_spaces(run, padding);
    jinja_write_part(run, text, sign, text->length);
    if (shape.left) jinja_write_spaces(run, padding);
}

static value named_field(jinja_run *run, const dict *fields, const string *name) {
    const value *found = jinja_find(run, fields, jinja_text(name));
    if (!found) jinja_fail(run, "the format has no value for '%.*s'", SHOWN(name));
    return *found;
}

static value numbered_field(jinja_run *run, const value *fields, size_t count, size_t index) {
    if (index >= count) jinja_fail(run, "the format has more fields than values");
    return fields[index];
}

static reader start_reading(jinja_run *run, const string *pattern) {
    if (pattern->markup) jinja_unsupported(run, "formatting a string marked safe");
    jinja_spend(run, pattern->length);
    return (reader){pattern, 0};
}

value jinja_format_percent(jinja_run *run, const string *pattern, value arguments) {
    list fields = arguments.kind == KIND_TUPLE ? *arguments.list : (list){&arguments, 1};
    const dict *names = arguments.kind == KIND_DICT ? arguments.dict : NULL;
    reader in = start_reading(run, pattern);
    size_t begin = jinja_begin(run), used = 0;
    while (jinja_write_string(run, read_until(run, &in, "%")), accept(&in, '%')) {
        if (accept(&in, '%')) {
            jinja_write_part(run, pattern, in.at - 1, in.at);
            continue;
        }
        bool named = accept(&in, '(');
        value field = named ? named_field(run, names, read_until(run, &in, ")"))
                            : numbered_field(run, fields.items, fields.count, used++);
        if (named) accept(&in, ')');
        layout shape = read_layout(&in);
        if (!peek(&in)) jinja_fail(run, "the format ends too soon");
        write_field(run, shape, pattern->data[in.at++], field);
    }
    /* Python treats any subscriptable argument as a mapping, and does not complain if a mapping is
     * unused. */
    bool optional = names || arguments.kind == KIND_LIST || arguments.kind == KIND_UNDEFINED;
    if (used < fields.count && !optional)
        jinja_fail(run, "the format has fewer fields than values");
    return jinja_text(jinja_end(run, begin));
}

/* From after a field's opening brace to after its closing one. */
static void write_braced(jinja_run *run, reader *in, const call *c, size_t *next) {
    size_t start = in->at, index = (size_t)read_count(in);
    bool numbered = in->at > start;
    const string *name = read_until(run, in, "!:.[{}");
    char letter = 's';
    if (accept(in, '!') && !accept(in, 's') && accept(in, 'r')) letter = 'r';
    accept(in, ':');
    if (!accept(in, '}') || (numbered && name->length > 0)) {
        in->at = start;
        const string *field = read_until(run, in, "}");
        jinja_unsupported(run, "the format field {%.*s}", SHOWN(field));
    }
    value field = name->length > 0
                      ? named_field(run, c->keywords, name)
                      : numbered_field(run, c->items, c->count, numbered ? index : (*next)++);
    jinja_write_string(run, convert(run, letter, -1, field));
}

value jinja_method_format(jinja_run *run, const call *c) {
    reader in = start_reading(run, c->self.string);
    size_t begin = jinja_begin(run), next = 0;
    while (jinja_write_string(run, read_until(run, &in, "{}")), peek(&in)) {
        char brace = in.pattern->data[in.at++];
        if (accept(&in, brace))
            jinja_write_part(run, in.pattern, in.at - 1, in.at);
        else if (brace == '{')
            write_braced(run, &in, c, &next);
        else
            jinja_fail(run, "the format has a single '}'");
    }
    return jinja_text(jinja_end(run, begin));
}

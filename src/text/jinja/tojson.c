/* transformers' tojson filter, which is Python's json.dumps. */
#include "text/jinja/builtin.h"
#include "text/jinja/text.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    bool ascii, sorted;
    const string *indent;        /* NULL: all on one line */
    const string *comma, *colon; /* NULL: the default */
} json_style;

static void dump(jinja_run *run, const json_style *style, value v, int level);

static void write_escaped(jinja_run *run, int32_t code, bool plain) {
    static const char specials[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *special = code < 0x80 ? memchr(specials, code, sizeof specials - 1) : NULL;
    char text[16] = {'\\', special ? letters[special - specials] : '\0'};
    unsigned above = (unsigned)code - 0x10000;
    if (!special) jinja_spend(run, 8);
    if (code > 0xFFFF)
        snprintf(text, sizeof text, "\\u%04x\\u%04x", 0xD800 | (above >> 10 & 0x3FF),
                 0xDC00 | (above & 0x3FF));
    else if (!special)
        snprintf(text, sizeof text, "\\u%04x", (unsigned)code);
    jinja_write_ascii(run, text, plain);
}

static void dump_string(jinja_run *run, const json_style *style, const string *text) {
    jinja_write_ascii(run, "\"", jinja_mark_at(text, 0));
    jinja_spend(run, text->length / 4);
    size_t written = 0;
    for (size_t at = 0; at < text->length;) {
        uint8_t byte = (uint8_t)text->data[at];
        if (byte >= ' ' && byte != '"' && byte != '\\' && (byte <= '~' || !style->ascii)) {
            at++;
            continue;
        }
        jinja_write_part(run, text, written, at);
        bool plain = jinja_mark_at(text, at);
        write_escaped(run, jinja_next(run, text, &at), plain);
        written = at;
    }
    jinja_write_part(run, text, written, text->length);
    jinja_write_ascii(run, "\"", jinja_mark_at(text, 0));
}

static void dump_scalar(jinja_run *run, value v) {
    if (v.kind == KIND_NONE)
        jinja_write_ascii(run, "null", v.plain);
    else if (v.kind == KIND_BOOL)
        jinja_write_ascii(run, v.integer ? "true" : "false", v.plain);
    else if (v.kind == KIND_REAL && !isfinite(v.real))
        jinja_write_ascii(run,
                          isnan(v.real) ? "NaN"
                          : v.real > 0  ? "Infinity"
                                        : "-Infinity",
                          v.plain);
    else if (jinja_is_number(v) || v.kind == KIND_HUGE)
        jinja_print(run, v);
    else {
        jinja_need_defined(run, v);
        jinja_fail(run, "%s cannot be written as JSON", jinja_type_name(v));
    }
}

static void write_separator(jinja_run *run, const string *chosen, const char *usual, bool plain) {
    if (chosen)
        jinja_write_string(run, chosen);
    else
        jinja_write_ascii(run, usual, plain);
}

static void start_line(jinja_run *run, const json_style *style, int level, bool plain) {
    if (!style->indent) return;
    jinja_write_ascii(run, "\n", plain);
    for (int i = 0; i < level; i++) jinja_write_string(run, style->indent);
}

static void dump_key(jinja_run *run, const json_style *style, value key) {
    if (key.kind == KIND_STRING) {
        dump_string(run, style, key.string);
        return;
    }
    jinja_write_ascii(run, "\"", key.plain);
    dump_scalar(run, key);
    jinja_write_ascii(run, "\"", key.plain);
}

static void dump_container(jinja_run *run, const json_style *style, value v, int level) {
    bool keyed = v.kind == KIND_DICT;
    const list *items = keyed ? jinja_dict_view(run, v.dict, KIND_ITEMS) : v.list;
    if (keyed && style->sorted) items = jinja_sorted(run, items, items, false);
    jinja_write_ascii(run, keyed ? "{" : "[", v.plain);
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0) write_separator(run, style->comma, style->indent ? "," : ", ", v.plain);
        start_line(run, style, level + 1, v.plain);
        value item = items->items[i];
        if (keyed) {
            dump_key(run, style, item.list->items[0]);
            write_separator(run, style->colon, ": ", v.plain);
        }
        dump(run, style, keyed ? item.list->items[1] : item, level + 1);
    }
    if (items->count > 0) start_line(run, style, level, v.plain);
    jinja_write_ascii(run, keyed ? "}" : "]", v.plain);
}

static void dump(jinja_run *run, const json_style *style, value v, int level) {
    jinja_enter(run);
    if (v.kind == KIND_STRING)
        dump_string(run, style, v.string);
    else if (v.kind == KIND_LIST || v.kind == KIND_TUPLE || v.kind == KIND_DICT)
        dump_container(run, style, v, level);
    else
        dump_scalar(run, v);
    jinja_leave(run);
}

static value dumps(jinja_run *run, const json_style *style, value v) {
    size_t begin = jinja_begin(run);
    dump(run, style, v, 0);
    return jinja_text(jinja_end(run, begin));
}

value jinja_to_json(jinja_run *run, value v) { return dumps(run, &(json_style){0}, v); }

value jinja_filter_tojson(jinja_run *run, const call *c) {
    json_style style = {.ascii = jinja_truth(c->items[0]), .sorted = jinja_truth(c->items[3])};
    if (jinja_given(c->items[1])) style.indent = jinja_indentation(run, c->items[1]);
    if (jinja_given(c->items[2])) {
        list pair = jinja_iterate(run, c->items[2]);
        if (pair.count != 2) jinja_fail(run, "tojson needs two separators");
        style.comma = jinja_need_string(run, pair.items[0], "a separator");
        style.colon = jinja_need_string(run, pair.items[1], "a separator");
    }
    return dumps(run, &style, c->self);
}

/* Python's str() and repr(). */
#include "text/jinja/text.h"

#include <stdio.h>

void jinja_write_escape(jinja_run *run, int32_t code, bool plain) {
    char text[12];
    jinja_spend(run, 8);
    snprintf(text, sizeof text,
             code < 0x100     ? "\\x%02x"
             : code < 0x10000 ? "\\u%04x"
                              : "\\U%08x",
             (unsigned)code);
    jinja_write_ascii(run, text, plain);
}

static void print_quoted(jinja_run *run, const string *text) {
    bool single = !memchr(text->data, '\'', text->length) || memchr(text->data, '"', text->length);
    const char *quote = single ? "'" : "\"";
    jinja_write_ascii(run, quote, jinja_mark_at(text, 0));
    size_t written = 0;
    for (size_t at = 0; at < text->length;) {
        size_t from = at;
        int32_t code = jinja_next(run, text, &at);
        bool printable = jinja_is_printable(code), plain = jinja_mark_at(text, from);
        if (printable && code != *quote && code != '\\') continue;
        jinja_write_part(run, text, written, from);
        written = at;
        int letter = printable ? code : code == '\n' ? 'n' : code == '\r' ? 'r' : 't';
        if (letter == 't' && code != '\t')
            jinja_write_escape(run, code, plain);
        else
            jinja_write_ascii(run, (char[]){'\\', (char)letter, '\0'}, plain);
    }
    jinja_write_part(run, text, written, text->length);
    jinja_write_ascii(run, quote, jinja_mark_at(text, 0));
}

static void print_list(jinja_run *run, value v, const char *open, const char *close) {
    jinja_write_ascii(run, open, v.plain);
    for (size_t i = 0; i < v.list->count; i++) {
        if (i > 0) jinja_write_ascii(run, ", ", v.plain);
        jinja_print_repr(run, v.list->items[i]);
    }
    jinja_write_ascii(run, close, v.plain);
}

static void print_dict(jinja_run *run, value v, const char *open, const char *close) {
    jinja_write_ascii(run, open, v.plain);
    for (size_t i = 0; i < v.dict->count; i++) {
        if (i > 0) jinja_write_ascii(run, ", ", v.plain);
        jinja_print_repr(run, v.dict->entries[i].key);
        jinja_write_ascii(run, ": ", v.plain);
        jinja_print_repr(run, v.dict->entries[i].item);
    }
    jinja_write_ascii(run, close, v.plain);
}

void jinja_print_repr(jinja_run *run, value v) {
    jinja_enter(run);
    switch (v.kind) {
    case KIND_NONE: jinja_write_ascii(run, "None", v.plain); break;
    case KIND_BOOL: jinja_write_ascii(run, v.integer ? "True" : "False", v.plain); break;
    case KIND_INTEGER: jinja_write_integer(run, v.integer, v.plain); break;
    case KIND_HUGE: jinja_write_string(run, v.string); break;
    case KIND_REAL: jinja_write_real(run, v.real, v.plain); break;
    case KIND_UNDEFINED: jinja_write_ascii(run, "Undefined", false); break;
    case KIND_STRING:
        if (v.string->markup) jinja_write_ascii(run, "Markup(", false);
        print_quoted(run, v.string);
        if (v.string->markup) jinja_write_ascii(run, ")", false);
        break;
    case KIND_LIST: print_list(run, v, "[", "]"); break;
    case KIND_TUPLE: print_list(run, v, "(", v.list->count == 1 ? ",)" : ")"); break;
    case KIND_KEYS:
    case KIND_VALUES:
    case KIND_ITEMS:
        jinja_write_ascii(run, jinja_type_name(v), false);
        print_list(run, v, "([", "])");
        break;
    case KIND_DICT: print_dict(run, v, "{", "}"); break;
    case KIND_NAMESPACE: print_dict(run, v, "<Namespace {", "}>"); break;
    default: jinja_unsupported(run, "printing a value of type %s", jinja_type_name(v));
    }
    jinja_leave(run);
}

void jinja_print(jinja_run *run, value v) {
    if (v.kind == KIND_STRING)
        jinja_write_string(run, v.string);
    else if (v.kind != KIND_UNDEFINED)
        jinja_print_repr(run, v);
}

const string *jinja_to_string(jinja_run *run, value v) {
    if (v.kind == KIND_STRING) return v.string;
    size_t begin = jinja_begin(run);
    jinja_print(run, v);
    return jinja_end(run, begin);
}

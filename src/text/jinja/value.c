#include "text/jinja/value.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/jinja/text.h"

#include <inttypes.h>
#include <stdio.h>

value jinja_string(jinja_run *run, slice text, bool plain) {
    if (utf8_valid_length(text) < text.length) jinja_fail(run, "a string is not UTF-8");
    string *copy = jinja_copy(run, text);
    copy->plain = plain;
    return jinja_text(copy);
}

static value integer_from_json(jinja_run *run, const json *source, bool plain) {
    slice big = json_big_integer(source);
    if (big.length) return (value){KIND_HUGE, .string = jinja_string(run, big, plain).string};
    if (json_unsigned(source) <= INT64_MAX) return jinja_integer(json_integer(source, 0));
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, json_unsigned(source));
    return (value){KIND_HUGE, .string = jinja_string(run, slice_of(digits), plain).string};
}

static value list_from_json(jinja_run *run, const json *source, bool plain) {
    list *items = jinja_new_list(run, json_count(source));
    for (size_t i = 0; i < json_count(source); i++)
        jinja_append(run, items, jinja_from_json(run, json_at(source, i), plain));
    return jinja_sequence(KIND_LIST, items);
}

static value dict_from_json(jinja_run *run, const json *source, bool plain) {
    dict *entries = jinja_new_dict(run);
    for (json_member member = {0}; json_next(source, &member);) {
        value key = jinja_string(run, slice_of(member.key), plain);
        jinja_set(run, entries, key, jinja_from_json(run, member.value, plain));
    }
    return jinja_mapping(entries);
}

/* JSON_MAX_DEPTH bounds the recursion. */
value jinja_from_json(jinja_run *run, const json *source, bool plain) {
    value result = jinja_none();
    switch (json_kind_of(source)) {
    case JSON_NULL: break;
    case JSON_BOOL: result = jinja_bool(json_flag(source, false)); break;
    case JSON_INTEGER: result = integer_from_json(run, source, plain); break;
    case JSON_REAL: result = jinja_real(json_number(source, 0)); break;
    case JSON_STRING: result = jinja_string(run, json_string(source), plain); break;
    case JSON_ARRAY: result = list_from_json(run, source, plain); break;
    case JSON_OBJECT: result = dict_from_json(run, source, plain); break;
    }
    return jinja_marked(result, plain);
}

list *jinja_new_list(jinja_run *run, size_t capacity) {
    list *items = jinja_allocate(run, sizeof *items + capacity * sizeof(value));
    *items = (list){.items = (value *)(items + 1), .capacity = capacity};
    return items;
}

void jinja_append(jinja_run *run, list *items, value item) {
    if (items->count == items->capacity) {
        items->capacity = MAX(4, 2 * items->capacity);
        value *larger = jinja_allocate(run, items->capacity * sizeof *larger);
        items->items = memcpy(larger, items->items, items->count * sizeof *larger);
    }
    items->items[items->count++] = item;
}

value jinja_pair(jinja_run *run, value first, value second) {
    list *items = jinja_new_list(run, 2);
    jinja_append(run, items, first);
    jinja_append(run, items, second);
    return jinja_sequence(KIND_TUPLE, items);
}

const char *jinja_type_name(value v) {
    static const char *const names[] = {
        "nothing",   "NoneType",    "bool",       "int",       "float",
        "Undefined", "str",         "list",       "tuple",     "range",
        "dict_keys", "dict_values", "dict_items", "generator", "dict",
        "Namespace", "LoopContext", "Macro",      "function",  "int beyond 63 bits"};
    _Static_assert(COUNT_OF(names) == KIND_HUGE + 1, "a name for each kind");
    return names[v.kind];
}

bool jinja_truth(value v) {
    switch (v.kind) {
    case KIND_MISSING:
    case KIND_NONE:
    case KIND_UNDEFINED: return false;
    case KIND_BOOL:
    case KIND_INTEGER: return v.integer != 0;
    case KIND_REAL: return v.real != 0;
    case KIND_STRING: return v.string->length > 0;
    case KIND_DICT: return v.dict->count > 0;
    default: return !jinja_has_list(v) || v.kind == KIND_GENERATOR || v.list->count > 0;
    }
}

void jinja_need_defined(jinja_run *run, value v) {
    if (v.kind != KIND_UNDEFINED) return;
    if (!v.string) jinja_fail(run, "the value is undefined");
    if (v.forbidden)
        jinja_fail(run, "'%.*s' would change its object, which is not allowed", SHOWN(v.string));
    jinja_fail(run, "'%.*s' is undefined", SHOWN(v.string));
}

const string *jinja_need_string(jinja_run *run, value v, const char *what) {
    jinja_need_defined(run, v);
    if (v.kind != KIND_STRING)
        jinja_fail(run, "%s must be a string, not %s", what, jinja_type_name(v));
    return v.string;
}

int64_t jinja_need_integer(jinja_run *run, value v, const char *what) {
    jinja_need_defined(run, v);
    if (!jinja_is_whole(v))
        jinja_fail(run, "%s must be an integer, not %s", what, jinja_type_name(v));
    return v.integer;
}

static list *characters_of(jinja_run *run, const string *text) {
    list *items = jinja_new_list(run, text->characters);
    for (size_t at = 0; at < text->length;) {
        size_t from = at;
        jinja_next(run, text, &at);
        string *character = jinja_cut(run, text, from, at);
        character->markup = false;
        jinja_append(run, items, jinja_text(character));
    }
    return items;
}

list jinja_iterate(jinja_run *run, value v) {
    if (v.kind == KIND_UNDEFINED) return *jinja_new_list(run, 0);
    if (v.kind == KIND_STRING) return *characters_of(run, v.string);
    if (v.kind == KIND_DICT) return *jinja_dict_view(run, v.dict, KIND_KEYS);
    if (v.kind == KIND_LOOP) jinja_unsupported(run, "iterating over 'loop'");
    if (!jinja_has_list(v)) jinja_fail(run, "%s is not iterable", jinja_type_name(v));
    list all = *v.list;
    if (v.kind == KIND_GENERATOR) *v.list = (list){.items = all.items + all.count};
    return all;
}

void jinja_put_back(value v, size_t count) {
    if (v.kind != KIND_GENERATOR) return;
    v.list->items -= count;
    v.list->count += count;
}

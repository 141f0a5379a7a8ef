#include "chat/arguments.h"

#include "base/numbers.h"
#include "chat/syntax.h"

#include <stdio.h>

enum {
    ANY_KIND = KIND_BIT(JSON_OBJECT + 1) - 1,
    MAX_VALUES = 100000,
    MAX_VISITS = 1000,
    MAX_STEPS = 1000000
};

const json *tool_named(const json *tools, slice name) {
    for (size_t i = 0; i < json_count(tools); i++) {
        const json *function = json_get(json_at(tools, i), "function");
        if (slice_equal(json_string(json_get(function, "name")), name)) return function;
    }
    return NULL;
}

/* ---- What a schema allows ---- */

/* The schema that a "$ref" to a place in `root` names; NULL if there is none. */
static const json *schema_reference(const json *root, const json *schema) {
    const char *path = json_string(json_get(schema, "$ref")).data;
    if (*path++ != '#') return NULL;
    while (*path == '/') {
        char key[256];
        int length = (int)strcspn(++path, "/");
        snprintf(key, sizeof key, "%.*s", length, path);
        root = json_get(root, key);
        path += length;
    }
    return root;
}

static kind_set kinds_named(const json *type) {
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    for (json_kind kind = 0; kind < COUNT_OF(names); kind++)
        if (slice_is(json_string(type), names[kind]))
            return KIND_BIT(kind) | (kind == JSON_REAL ? KIND_BIT(JSON_INTEGER) : 0);
    return ANY_KIND;
}

/* References may loop, so a walk has a number of visits to spend, and of steps within them. */
typedef struct {
    const json *root;
    int visits;
    size_t steps;
} schema_walk;

static bool may_visit(schema_walk *walk, const json *schema) {
    walk->steps += json_count(schema) + json_string(json_get(schema, "$ref")).length;
    return schema && ++walk->visits <= MAX_VISITS && walk->steps <= MAX_STEPS;
}

static kind_set walk_kinds(schema_walk *walk, const json *schema) {
    if (!may_visit(walk, schema)) return ANY_KIND;
    kind_set kinds = walk_kinds(walk, schema_reference(walk->root, schema));
    for (json_member m = {0}; json_next(schema, &m);) {
        slice key = slice_of(m.key);
        kind_set some = 0;
        walk->steps += key.length + json_count(m.value);
        if (walk->steps > MAX_STEPS) return ANY_KIND;
        if (slice_is(key, "const")) some = KIND_BIT(json_kind_of(m.value));
        if (slice_is(key, "type") && !json_count(m.value)) some = kinds_named(m.value);
        for (size_t i = 0; i < json_count(m.value); i++) {
            const json *item = json_at(m.value, i);
            if (slice_is(key, "type")) some |= kinds_named(item);
            if (slice_is(key, "enum")) some |= KIND_BIT(json_kind_of(item));
            if (slice_is(key, "anyOf") || slice_is(key, "oneOf")) some |= walk_kinds(walk, item);
            if (slice_is(key, "allOf")) kinds &= walk_kinds(walk, item);
        }
        if (some) kinds &= some;
    }
    return kinds | (json_flag(json_get(schema, "nullable"), false) ? KIND_BIT(JSON_NULL) : 0);
}

/* The kinds that the schema, or any that it is made of, gives a property; 0 if none names it. */
static kind_set property_kinds(schema_walk *walk, const json *schema, const char *key) {
    static const char *const lists[] = {"anyOf", "oneOf", "allOf"};
    if (!may_visit(walk, schema)) return 0;
    const json *own = json_get(json_get(schema, "properties"), key);
    if (own) return walk_kinds(walk, own);
    kind_set kinds = property_kinds(walk, schema_reference(walk->root, schema), key);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json *list = json_get(schema, lists[i]);
        for (size_t j = 0; j < json_count(list) && walk->visits <= MAX_VISITS; j++)
            kinds |= property_kinds(walk, json_at(list, j), key);
    }
    return kinds;
}

kind_set argument_kinds(const json *parameters, const char *key) {
    kind_set kinds = property_kinds(&(schema_walk){parameters}, parameters, key);
    const json *others = json_get(parameters, "additionalProperties");
    return kinds ? kinds : walk_kinds(&(schema_walk){parameters}, others);
}

/* ---- Reading a value ---- */

static bool skip_digits(const char **at) {
    size_t count = strspn(*at, "0123456789");
    *at += count;
    return count > 0;
}

static bool skip_number(const char **at) {
    *at += **at == '-';
    const char *first = *at;
    if (!skip_digits(at) || (*first == '0' && *at > first + 1)) return false;
    if (**at == '.' && (++*at, !skip_digits(at))) return false;
    if (**at != 'e' && **at != 'E') return true;
    *at += (*at)[1] == '+' || (*at)[1] == '-' ? 2 : 1;
    return skip_digits(at);
}

/* json-c lets through NaN, 1., -01 and raw newlines in strings. The text has been parsed. */
static bool is_strict(slice text) {
    bool quoted = false;
    for (const char *at = text.data; at < text.data + text.length;) {
        if (!quoted && strchr("-0123456789", *at)) {
            if (!skip_number(&at)) return false;
            continue;
        }
        if (quoted ? (uint8_t)*at < ' ' : !strchr("\"{}[]:,truefalsn" WHITE_SPACE, *at))
            return false;
        quoted ^= *at == '"';
        at += *at == '\\' ? 2 : 1;
    }
    return true;
}

static bool parse_strict(slice text, json **out, bool *failed) {
    bough_error why = {0};
    if (json_parse(text, MAX_VALUES, out, &why) && !memchr(text.data, 0, text.length) &&
        is_strict(text))
        return true;
    *failed |= why.status == BOUGH_NO_MEMORY;
    json_free(*out);
    *out = NULL;
    return false;
}

json *arguments_parse(slice text, bool *failed) {
    json *value;
    parse_strict(text, &value, failed);
    if (json_kind_of(value) >= JSON_ARRAY) return value;
    json_free(value);
    return NULL;
}

static slice trimmed(slice text) {
    while (text.length && strchr(WHITE_SPACE, text.data[text.length - 1])) text.length--;
    while (text.length && strchr(WHITE_SPACE, text.data[0]))
        text = (slice){text.data + 1, text.length - 1};
    return text;
}

/* Qwen3.5 learned these from a template that prints them as Python does. */
static slice from_python(slice word) {
    return slice_is(word, "True")    ? slice_of("true")
           : slice_is(word, "False") ? slice_of("false")
           : slice_is(word, "None")  ? slice_of("null")
                                     : word;
}

bool argument_is_string(kind_set kinds, slice start) {
    const kind_set words = KIND_BIT(JSON_STRING) | KIND_BIT(JSON_NULL) | KIND_BIT(JSON_BOOL);
    return (kinds & KIND_BIT(JSON_STRING)) && !(kinds & ~words) && start.length > strlen("false");
}

void argument_write(buffer *out, kind_set kinds, slice value) {
    slice word = trimmed(value), literal = from_python(word);
    json *parsed;
    bool typed = parse_strict(literal, &parsed, &out->failed);
    /* Where a string will do, its quotes and white space are its own. */
    if (kinds & KIND_BIT(JSON_STRING))
        typed &= word.length == value.length && json_kind_of(parsed) != JSON_STRING &&
                 (kinds & KIND_BIT(json_kind_of(parsed)));
    json_free(parsed);
    if (typed)
        buffer_add(out, literal.data, literal.length);
    else
        json_write_string(out, value);
}

#include "chat/syntax/arguments.h"

#include "base/numbers.h"
#include "chat/syntax/json_repair.h"

#include <stdio.h>
#include <strings.h>

enum { MAX_VALUES = 100000, MAX_VISITS = 1000, MAX_STEPS = 1000000 };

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
    /* Schemas that were written by hand, or made from Python's type hints, also use these. */
    static const char *const python[] = {"None", "bool", "int", "float", "str", "list", "dict"};
    for (json_kind kind = 0; kind < COUNT_OF(names); kind++)
        if (slice_is(json_string(type), names[kind]) || slice_is(json_string(type), python[kind]))
            return KIND_BIT(kind) | (kind == JSON_REAL ? KIND_BIT(JSON_INTEGER) : 0);
    return ANY_KIND;
}

/* References may form a cycle, so a walk has a limit on the schemas that it visits and on the steps
 * within them. */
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

bool argument_is_declared(const json *parameters, slice key) {
    char name[257];
    if (key.length >= sizeof name) return false;
    snprintf(name, sizeof name, "%.*s", (int)key.length, key.data);
    return property_kinds(&(schema_walk){parameters}, parameters, name) != 0;
}

kind_set argument_kinds(const json *parameters, const char *key) {
    kind_set kinds = property_kinds(&(schema_walk){parameters}, parameters, key);
    const json *others = json_get(parameters, "additionalProperties");
    return kinds ? kinds : walk_kinds(&(schema_walk){parameters}, others);
}

/* ---- Reading a value ---- */

/* json_parse lets through NaN, Infinity, a BOM, and raw newlines in strings. */
static bool is_strict(slice text) {
    bool quoted = false;
    for (size_t at = 0; at < text.length; at += text.data[at] == '\\' ? 2 : 1) {
        uint8_t byte = (uint8_t)text.data[at];
        if (quoted ? byte < ' ' : byte == 'N' || byte == 'I' || byte > '~') return false;
        quoted ^= byte == '"';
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

bool argument_is_string(kind_set kinds, slice start) {
    const kind_set words = KIND_BIT(JSON_STRING) | KIND_BIT(JSON_NULL) | KIND_BIT(JSON_BOOL);
    return (kinds & KIND_BIT(JSON_STRING)) && !(kinds & ~words) && start.length > strlen("false");
}

/* ---- Repairing malformed values ---- */

/* Repairs an array, an object or a quoted string. Surplus closing brackets are dropped. */
static void respell_structure(buffer *out, slice text) {
    json_repair repair = {0};
    size_t used = json_repair_add(&repair, text, true, out);
    json_repair_close(&repair, out);
    while (used < text.length && text.data[used] && strchr("}]" WHITE_SPACE, text.data[used]))
        used++;
    buffer_add(out, text.data + used, text.length - used);
}

/* Repairs +1, .5 and 1., and drops a point and zeros where only an integer will do. */
static void respell_number(buffer *out, kind_set kinds, slice text) {
    size_t start = text.data[0] == '+' || text.data[0] == '-', end = text.length;
    if (text.data[0] == '-') buffer_add_byte(out, '-');
    if (end - start > 1 && text.data[start] == '.') buffer_add_byte(out, '0');
    while (!(kinds & KIND_BIT(JSON_REAL)) && end > start && text.data[end - 1] == '0') end--;
    end = end > start && text.data[end - 1] == '.' ? end - 1 : text.length;
    buffer_add(out, text.data + start, end - start);
}

static void respell(buffer *out, kind_set kinds, slice text) {
    static const char *const words[][2] = {
        {"true", "true"}, {"false", "false"}, {"null", "null"}, {"none", "null"}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text.length == strlen(words[i][0]) &&
            !strncasecmp(text.data, words[i][0], text.length)) {
            buffer_add_text(out, words[i][1]);
            return;
        }
    bool is_flag = (kinds & ~KIND_BIT(JSON_NULL)) == KIND_BIT(JSON_BOOL);
    if (is_flag && (slice_is(text, "0") || slice_is(text, "1")))
        buffer_add_text(out, text.data[0] == '1' ? "true" : "false");
    else if (text.length && !slice_starts_with(text, "+-") && text.data[0] &&
             strchr("+-.0123456789", text.data[0]))
        respell_number(out, kinds, text);
    else
        respell_structure(out, text);
}

static bool recover(buffer *out, kind_set kinds, slice text, bool may_be_quoted) {
    buffer spelled = {0};
    respell(&spelled, kinds, trim_space(text));
    json *value;
    bool ok = parse_strict(buffer_view(&spelled), &value, &out->failed);
    if (json_kind_of(value) == JSON_STRING) {
        /* The model has encoded the value twice. */
        ok = may_be_quoted && recover(out, kinds, json_string(value), false);
    } else {
        ok = ok && (kinds & KIND_BIT(json_kind_of(value)));
        if (ok) buffer_add(out, spelled.data, spelled.length);
    }
    out->failed |= spelled.failed;
    json_free(value);
    buffer_free(&spelled);
    return ok;
}

bool argument_recover(buffer *out, kind_set kinds, slice text) {
    return recover(out, kinds, text, true);
}

void argument_write(buffer *out, kind_set kinds, slice value) {
    /* If the schema allows a string, any text is a valid value, so nothing is repaired. */
    if (!(kinds & KIND_BIT(JSON_STRING)) && argument_recover(out, kinds, value)) return;
    slice word = trim_space(value), literal = json_repair_word(word);
    json *parsed;
    bool typed = parse_strict(literal, &parsed, &out->failed);
    /* If the schema allows a string, quotes and outer white space are part of that string. */
    if (kinds & KIND_BIT(JSON_STRING))
        typed &= word.length == value.length && json_kind_of(parsed) != JSON_STRING &&
                 (kinds & KIND_BIT(json_kind_of(parsed)));
    json_free(parsed);
    if (typed)
        buffer_add(out, literal.data, literal.length);
    else
        json_write_string(out, value);
}

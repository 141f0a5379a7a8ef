#include "base/json.h"

#include "base/file.h"
#include "base/json_respell.h"
#include "base/numbers.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <json-c/json.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_FILE_BYTES = 256 << 20, MAX_FILE_VALUES = 8000000 };
/* The memory that json-c takes for a value and its entry in its parent, and the extra for an object
 * or an array. */
enum { VALUE_BYTES = 200, OBJECT_BYTES = 800, ARRAY_BYTES = 300 };

/* Moves `at` from a string's opening quote to its closing one. True if the string holds \u0000. */
static bool skip_string(slice text, size_t *at) {
    bool has_nul = false;
    for (++*at; *at < text.length && text.data[*at] != '"'; ++*at) {
        if (text.data[*at] != '\\') continue;
        has_nul |= slice_starts_with((slice){text.data + *at, text.length - *at}, "\\u0000");
        ++*at;
    }
    return has_nul;
}

/* Moves past the bytes that are in the set, up to `most` of them. False if there is none. */
static bool skip(slice text, size_t *at, const char *set, size_t most) {
    size_t start = *at;
    while (*at < text.length && *at - start < most && text.data[*at] && strchr(set, text.data[*at]))
        ++*at;
    return *at > start;
}

static bool skip_number(slice text, size_t *at) {
    static const char digits[] = "0123456789";
    skip(text, at, "-", 1);
    if (!skip(text, at, "0", 1) && !skip(text, at, digits, SIZE_MAX)) return false;
    if (skip(text, at, ".", 1) && !skip(text, at, digits, SIZE_MAX)) return false;
    if (!skip(text, at, "eE", 1)) return true;
    skip(text, at, "+-", 1);
    return skip(text, at, digits, SIZE_MAX);
}

/* The last three are not JSON, but Python writes them into model files. */
static bool skip_word(slice text, size_t *at) {
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!slice_starts_with((slice){text.data + *at, text.length - *at}, words[i])) continue;
        *at += strlen(words[i]);
        return true;
    }
    return false;
}

/* Moves `at` from the first byte of a number or a word to its last. */
static bool check_scalar(slice text, size_t *at, bough_error *error) {
    char first = text.data[*at];
    size_t end = *at;
    bool numeric = first == '-' || (first >= '0' && first <= '9');
    if (!(numeric && skip_number(text, &end))) end = *at;
    if ((end > *at || skip_word(text, &end)) &&
        (end == text.length || strchr(",]} \t\r\n", text.data[end]))) {
        *at = end - 1;
        return true;
    }
    return FAIL(error, BOUGH_INVALID, "invalid JSON at byte %zu: %s", *at,
                numeric         ? "malformed number"
                : first == '\'' ? "single quote"
                                : "unexpected character");
}

/* Refuses what json-c would build too large, would misread (it cuts a key at \u0000), or lets
 * through although it is not JSON. Its own strict mode is of no use: from 0.17 that refuses large
 * integers, and in 0.18 every string that is not ASCII. */
bool json_weigh(slice text, size_t max_values, size_t *bytes, bough_error *error) {
    text = utf8_skip_bom(text);
    size_t valid = utf8_valid_length(text), values = 0, containers = 0;
    if (valid < text.length)
        return FAIL(error, BOUGH_INVALID, "invalid JSON at byte %zu: not UTF-8", valid);
    bool string_had_nul = false;
    char previous = 0;
    for (size_t at = 0; at < text.length; at++) {
        char c = text.data[at];
        if (c == ' ' || c == '\n' || c == '\t' || c == '\r') continue;
        if (c == '"')
            string_had_nul = skip_string(text, &at);
        else if (!(c && strchr(",:[]{}", c)) && !check_scalar(text, &at, error))
            return false;
        if (c == ':' && string_had_nul)
            return FAIL(error, BOUGH_UNSUPPORTED, "the JSON key before byte %zu holds \\u0000", at);
        if ((c == ']' || c == '}') && previous == ',')
            return FAIL(error, BOUGH_INVALID, "invalid JSON at byte %zu: trailing comma", at);
        if ((c == ',' || c == '[' || c == '{') && ++values > max_values)
            return FAIL(error, BOUGH_INVALID, "JSON holds more than %zu values", max_values);
        containers += c == '{' ? OBJECT_BYTES : c == '[' ? ARRAY_BYTES : 0;
        previous = c;
    }
    size_t respelled = json_respelled_length(text);
    if (MAX(text.length, respelled) >= INT_MAX)
        return FAIL(error, BOUGH_INVALID, "JSON is larger than 2 GiB");
    /* A string is gathered in a buffer that doubles, and then copied. */
    *bytes = 3 * text.length + 2 * respelled + (values + 1) * VALUE_BYTES + containers;
    return true;
}

size_t json_weight(const json *value) {
    size_t bytes = VALUE_BYTES + json_string(value).length + json_big_integer(value).length;
    if (json_kind_of(value) == JSON_OBJECT) bytes += OBJECT_BYTES;
    if (json_kind_of(value) == JSON_ARRAY) bytes += ARRAY_BYTES;
    for (json_member m = {0}; json_next(value, &m);) bytes += strlen(m.key) + json_weight(m.value);
    for (size_t i = 0; json_kind_of(value) == JSON_ARRAY && i < json_count(value); i++)
        bytes += json_weight(json_at(value, i));
    return bytes;
}

/* Before 0.17, json-c drops members or crashes when memory runs out. So a trial allocation first
 * checks that there is enough. */
static bool memory_is_there(size_t bytes, bough_error *error) {
    void *volatile trial = malloc(bytes);
    bool there = trial != NULL;
    free(trial);
    return there || FAIL_MEMORY(error);
}

/* `text` is what json-c reads. Errors give their place in the `original`. */
static bool build_tree(slice text, slice original, json **out, bough_error *error) {
    json_tokener *reader = json_tokener_new_ex(JSON_MAX_DEPTH);
    if (!reader) return FAIL_MEMORY(error);
    json *root = json_tokener_parse_ex(reader, text.data ? text.data : "", (int)text.length);
    size_t end = json_tokener_get_parse_end(reader);
    /* A bare number or word only ends at the NUL. */
    if (json_tokener_get_error(reader) == json_tokener_continue)
        root = json_tokener_parse_ex(reader, "", 1);
    enum json_tokener_error problem = json_tokener_get_error(reader);
    json_tokener_free(reader);
    if (problem == json_tokener_success && end < text.length)
        problem = json_tokener_error_parse_unexpected;
    if (problem == json_tokener_success) {
        *out = root;
        return true;
    }
    json_free(root);
    if (problem == json_tokener_error_depth)
        return FAIL(error, BOUGH_INVALID, "JSON is nested more than %d deep", JSON_MAX_DEPTH);
    return FAIL(error, BOUGH_INVALID, "invalid JSON at byte %zu: %s",
                json_original_offset(original, end), json_tokener_error_desc(problem));
}

bool json_parse(slice text, size_t max_values, json **out, bough_error *error) {
    *out = NULL;
    size_t bytes;
    if (!json_weigh(text, max_values, &bytes, error) || !memory_is_there(bytes, error))
        return false;
    text = utf8_skip_bom(text);
    buffer respelled = {0};
    json_respell(text, &respelled);
    bool ok = buffer_check(&respelled, error) &&
              build_tree(respelled.length ? buffer_view(&respelled) : text, text, out, error);
    buffer_free(&respelled);
    return ok;
}

bool json_load(const char *path, json **out, bough_error *error) {
    *out = NULL;
    buffer text = {0};
    bool ok =
        file_read_all(path, MAX_FILE_BYTES, &text, error) &&
        (json_parse(buffer_view(&text), MAX_FILE_VALUES, out, error) || FAIL_IN(error, "%s", path));
    buffer_free(&text);
    return ok;
}

void json_free(json *root) { json_object_put(root); }

json *json_keep(const json *value) { return json_object_get((json *)value); }

slice json_big_integer(const json *value) {
    const slice none = {"", 0};
    if (json_object_get_type(value) != json_type_double) return none;
    double number = json_object_get_double(value);
    const char *spelled = json_object_get_userdata((json *)value);
    if (!spelled || (number > -0x1p63 && number < 0x1p64)) return none;
    size_t length = strspn(spelled, "-0123456789");
    return strcmp(spelled + length, BIG_INTEGER_SUFFIX) == 0 ? (slice){spelled, length} : none;
}

json_kind json_kind_of(const json *value) {
    switch (json_object_get_type(value)) {
    case json_type_boolean: return JSON_BOOL;
    case json_type_int: return JSON_INTEGER;
    case json_type_double: return json_big_integer(value).length ? JSON_INTEGER : JSON_REAL;
    case json_type_string: return JSON_STRING;
    case json_type_array: return JSON_ARRAY;
    case json_type_object: return JSON_OBJECT;
    default: return JSON_NULL;
    }
}

const char *json_kind_name(const json *value) {
    static const char *const names[] = {"null",     "a boolean", "an integer", "a number",
                                        "a string", "an array",  "an object"};
    return names[json_kind_of(value)];
}

bool json_is_number(const json *value) {
    return json_kind_of(value) == JSON_INTEGER || json_kind_of(value) == JSON_REAL;
}

bool json_flag(const json *value, bool fallback) {
    return json_kind_of(value) == JSON_BOOL ? json_object_get_boolean(value) : fallback;
}

int64_t json_integer(const json *value, int64_t fallback) {
    if (json_object_get_type(value) == json_type_int) return json_object_get_int64(value);
    double number = json_number(value, NAN);
    if (json_big_integer(value).length) return number < 0 ? INT64_MIN : INT64_MAX;
    return fabs(number) <= 0x1p53 && number == floor(number) ? (int64_t)number : fallback;
}

uint64_t json_unsigned(const json *value) {
    if (json_object_get_type(value) == json_type_int) return json_object_get_uint64(value);
    return json_big_integer(value).length && json_number(value, 0) > 0 ? UINT64_MAX : 0;
}

double json_number(const json *value, double fallback) {
    return json_is_number(value) ? json_object_get_double(value) : fallback;
}

slice json_string(const json *value) {
    if (json_kind_of(value) != JSON_STRING) return (slice){"", 0};
    return (slice){json_object_get_string((json *)value),
                   (size_t)json_object_get_string_len(value)};
}

size_t json_count(const json *value) {
    if (json_kind_of(value) == JSON_ARRAY) return json_object_array_length(value);
    return json_kind_of(value) == JSON_OBJECT ? (size_t)json_object_object_length(value) : 0;
}

const json *json_at(const json *array, size_t index) {
    return json_kind_of(array) == JSON_ARRAY ? json_object_array_get_idx(array, index) : NULL;
}

const json *json_get(const json *object, const char *key) {
    return json_kind_of(object) == JSON_OBJECT ? json_object_object_get(object, key) : NULL;
}

bool json_has(const json *object, const char *key) {
    return json_kind_of(object) == JSON_OBJECT && json_object_object_get_ex(object, key, NULL);
}

bool json_next(const json *object, json_member *member) {
    if (json_kind_of(object) != JSON_OBJECT) return false;
    const struct lh_entry *last = member->entry;
    const struct lh_entry *entry = last ? last->next : json_object_get_object(object)->head;
    if (entry) *member = (json_member){entry->k, entry->v, entry};
    return entry != NULL;
}

void json_write_string(buffer *out, slice text) {
    static const char specials[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    buffer_add_byte(out, '"');
    size_t plain = 0; /* start of the run that needs no escape */
    for (size_t at = 0; at < text.length; at++) {
        uint8_t c = (uint8_t)text.data[at];
        if (c >= 0x20 && c != '"' && c != '\\') continue;
        utf8_add_repaired(out, (slice){text.data + plain, at - plain}, true);
        plain = at + 1;
        const char *special = c ? strchr(specials, c) : NULL;
        if (special)
            buffer_format(out, "\\%c", letters[special - specials]);
        else
            buffer_format(out, "\\u%04x", c);
    }
    if (plain < text.length)
        utf8_add_repaired(out, (slice){text.data + plain, text.length - plain}, true);
    buffer_add_byte(out, '"');
}

static void write_number(buffer *out, const json *value) {
    const char *spelled = json_object_get_userdata((json *)value);
    double number = json_number(value, 0);
    slice digits = json_big_integer(value);
    if (digits.length)
        buffer_add(out, digits.data, digits.length);
    else if (json_kind_of(value) == JSON_INTEGER && number < 0)
        buffer_format(out, "%" PRId64, json_integer(value, 0));
    else if (json_kind_of(value) == JSON_INTEGER)
        buffer_format(out, "%" PRIu64, json_unsigned(value));
    else if (spelled)
        buffer_add_text(out, spelled);
    else
        buffer_add_text(out, isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
}

/* json-c's own writer is not used, because it keeps its text inside the tree and silently leaves
 * out what it has no memory for. */
void json_write(buffer *out, const json *value) {
    json_kind kind = json_kind_of(value);
    if (kind == JSON_NULL) buffer_add_text(out, "null");
    if (kind == JSON_BOOL) buffer_add_text(out, json_flag(value, false) ? "true" : "false");
    if (kind == JSON_STRING) json_write_string(out, json_string(value));
    if (json_is_number(value)) write_number(out, value);
    if (kind != JSON_ARRAY && kind != JSON_OBJECT) return;
    buffer_add_byte(out, kind == JSON_ARRAY ? '[' : '{');
    json_member member = {0};
    for (size_t i = 0; i < json_count(value); i++) {
        if (i) buffer_add_byte(out, ',');
        if (json_next(value, &member)) {
            json_write_string(out, slice_of(member.key));
            buffer_add_byte(out, ':');
        }
        json_write(out, kind == JSON_ARRAY ? json_at(value, i) : member.value);
    }
    buffer_add_byte(out, kind == JSON_ARRAY ? ']' : '}');
}

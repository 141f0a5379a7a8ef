/* JSON, in the only module that calls json-c. Parsing gives a tree; writing appends to a buffer.
 *
 * JSON's null is the NULL pointer, so an absent member and a null one look the same, and every
 * accessor accepts NULL or a value of another kind. Only the root is freed. */
#pragma once

#include "base/buffer.h"

typedef struct json_object json;

typedef enum {
    JSON_NULL,
    JSON_BOOL,
    JSON_INTEGER,
    JSON_REAL,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
} json_kind;

enum { JSON_MAX_DEPTH = 256 };

/* Parses valid UTF-8, with or without a BOM. The tree takes some 100 bytes a value and 800 an
 * object, so `max_values` bounds its memory; it is checked before anything is built. */
bool json_parse(slice text, size_t max_values, json **out, bough_error *error);
/* Makes json_parse's first checks without building a tree, and sets *bytes to the most memory that
 * parsing would take. */
bool json_weigh(slice text, size_t max_values, size_t *bytes, bough_error *error);
/* An upper bound on the memory that a parsed value holds. */
size_t json_weight(const json *value);
/* Parses a file of at most 256 MiB and 8 million values. Errors name the file. */
bool json_load(const char *path, json **out, bough_error *error);
void json_free(json *root);
/* Takes a reference, so that a value outlives its root until it is given to json_free itself. It is
 * not thread-safe. */
json *json_keep(const json *value);

json_kind json_kind_of(const json *value);
/* "a string", "an array" and so on, for messages. */
const char *json_kind_name(const json *value);
bool json_is_number(const json *value);

/* Each gives the fallback, or an empty string, for a value of another kind. An integer that does
 * not fit the result is clamped. */
bool json_flag(const json *value, bool fallback);
int64_t json_integer(const json *value, int64_t fallback); /* 3.0 counts as 3 */
uint64_t json_unsigned(const json *value); /* reaches past INT64_MAX; 0 if negative */
double json_number(const json *value, double fallback);
slice json_string(const json *value); /* NUL-terminated */
/* The sign and digits of an integer that neither int64_t nor uint64_t holds; else empty. */
slice json_big_integer(const json *value);

/* Items of an array or members of an object. */
size_t json_count(const json *value);
const json *json_at(const json *array, size_t index);
const json *json_get(const json *object, const char *key);
/* Unlike json_get, sees a member that is null. */
bool json_has(const json *object, const char *key);

/* Members in their written order: `for (json_member m = {0}; json_next(object, &m);)`. */
typedef struct {
    const char *key;
    const json *value;
    const void *entry;
} json_member;
bool json_next(const json *object, json_member *member);

/* Writes a quoted string. Bytes that are not UTF-8 become U+FFFD. */
void json_write_string(buffer *out, slice text);
/* Writes a value that was parsed, on one line, with its numbers spelled as they were. */
void json_write(buffer *out, const json *value);

/* Gives a tool call's arguments their JSON types. XML-style calls write strings without quotes, so
 * only the tool's schema says whether 42 is a number or a string. */
#pragma once

#include "base/json.h"

/* A bit for each json_kind. */
typedef unsigned kind_set;
#define KIND_BIT(kind) (1U << (kind))
enum { ANY_KIND = KIND_BIT(JSON_OBJECT + 1) - 1 };

/* The "function" object of the tool with this name; NULL if there is none. */
const json *tool_named(const json *tools, slice name);
static inline bool tool_is_strict(const json *function) {
    return json_flag(json_get(function, "strict"), false);
}
/* Whether a tool's schema names this parameter. */
bool argument_is_declared(const json *parameters, slice key);
/* What a tool's schema allows for one parameter. All kinds, if it does not say. */
kind_set argument_kinds(const json *parameters, const char *key);

/* Whether a value that starts like this is a string, whatever follows. */
bool argument_is_string(kind_set kinds, slice start);
/* Appends the JSON for a whole value. What cannot be read as anything else is a string. */
void argument_write(buffer *out, kind_set kinds, slice value);
/* Repairs the text into JSON and appends it, if the result is of one of these kinds and is not a
 * string. */
bool argument_recover(buffer *out, kind_set kinds, slice text);

/* Parses strict JSON, with no extensions. Returns NULL if the text is not such an object or array,
 * or if memory runs out, which also sets *failed. */
json *arguments_parse(slice text, bool *failed);

/* Typed reads of a request's JSON fields. An absent or null field leaves its target alone; a value
 * of the wrong type or out of range is an error that names the field. */
#pragma once

#include "base/json.h"
#include "text/tokenizer/tokenizer.h"

bool field_flag(const json *object, const char *name, bool *out, bough_error *error);
bool field_integer(const json *object, const char *name, int low, int high, int *out,
                   bough_error *error);
bool field_number(const json *object, const char *name, double low, double high, float *out,
                  bough_error *error);
/* Reads a string that must be one of `choices`, which ends with NULL, and gives its index. */
bool field_choice(const json *object, const char *name, const char *const *choices, int *out,
                  bough_error *error);
/* A string that is required. */
bool field_text(const json *object, const char *name, slice *out, bough_error *error);
/* Checks the kind only. `out` may be NULL. */
bool field_of_kind(const json *object, const char *name, json_kind kind, const json **out,
                   bough_error *error);
bool field_required(const json *object, const char *name, bough_error *error);
/* Fails with "'NAME' must be WANTED, not" and what the value is. */
bool field_mismatch(const char *name, const char *wanted, const json *value, bough_error *error);

/* Appends an array of token ids, each below `vocabulary`. `name` is for errors. */
bool field_tokens(const json *array, const char *name, int vocabulary, token_list *out,
                  bough_error *error);

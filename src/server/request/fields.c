#include "server/request/fields.h"

#include "base/memory.h"

#include <math.h>
#include <stdio.h>

bool field_mismatch(const char *name, const char *wanted, const json *value, bough_error *error) {
    if (json_is_number(value))
        return FAIL(error, BOUGH_INVALID, "'%s' must be %s, not %.15g", name, wanted,
                    json_number(value, 0));
    return FAIL(error, BOUGH_INVALID, "'%s' must be %s, not %s", name, wanted,
                json_kind_name(value));
}

bool field_required(const json *object, const char *name, bough_error *error) {
    return json_get(object, name) || FAIL(error, BOUGH_INVALID, "'%s' is required", name);
}

bool field_of_kind(const json *object, const char *name, json_kind kind, const json **out,
                   bough_error *error) {
    static const char *const wanted[] = {[JSON_BOOL] = "true or false",
                                         [JSON_STRING] = "a string",
                                         [JSON_ARRAY] = "an array",
                                         [JSON_OBJECT] = "an object"};
    const json *value = json_get(object, name);
    if (!value) return true;
    if (json_kind_of(value) != kind) return field_mismatch(name, wanted[kind], value, error);
    if (out) *out = value;
    return true;
}

bool field_flag(const json *object, const char *name, bool *out, bough_error *error) {
    *out = json_flag(json_get(object, name), *out);
    return field_of_kind(object, name, JSON_BOOL, NULL, error);
}

bool field_choice(const json *object, const char *name, const char *const *choices, int *out,
                  bough_error *error) {
    const json *value = json_get(object, name);
    if (!value) return true;
    char wanted[256] = "";
    for (int i = 0; choices[i]; i++) {
        if (slice_is(json_string(value), choices[i])) {
            *out = i;
            return true;
        }
        const char *joint = !i ? "" : choices[i + 1] ? ", " : " or ";
        size_t length = strlen(wanted);
        snprintf(wanted + length, sizeof wanted - length, "%s\"%s\"", joint, choices[i]);
    }
    if (json_kind_of(value) != JSON_STRING) return field_mismatch(name, wanted, value, error);
    return FAIL(error, BOUGH_INVALID, "'%s' must be %s, not \"%.64s\"", name, wanted,
                json_string(value).data);
}

bool field_text(const json *object, const char *name, slice *out, bough_error *error) {
    *out = json_string(json_get(object, name));
    return field_required(object, name, error) &&
           field_of_kind(object, name, JSON_STRING, NULL, error);
}

static bool check_range(const json *value, const char *name, bool whole, double low, double high,
                        bough_error *error) {
    double number = json_number(value, NAN);
    if (number >= low && number <= high && (!whole || number == floor(number))) return true;
    char wanted[96];
    snprintf(wanted, sizeof wanted, "%s from %.10g to %.10g", whole ? "an integer" : "a number",
             low, high);
    return field_mismatch(name, wanted, value, error);
}

bool field_integer(const json *object, const char *name, int low, int high, int *out,
                   bough_error *error) {
    const json *value = json_get(object, name);
    if (value && !check_range(value, name, true, low, high, error)) return false;
    *out = (int)json_integer(value, *out);
    return true;
}

bool field_number(const json *object, const char *name, double low, double high, float *out,
                  bough_error *error) {
    const json *value = json_get(object, name);
    if (value && !check_range(value, name, false, low, high, error)) return false;
    *out = (float)json_number(value, *out);
    return true;
}

bool field_tokens(const json *array, const char *name, int vocabulary, token_list *out,
                  bough_error *error) {
    size_t count = json_count(array);
    if (!GROW(out->items, out->capacity, out->count + count, error)) return false;
    for (size_t i = 0; i < count; i++) {
        int64_t token = json_integer(json_at(array, i), -1);
        if (token < 0 || token >= vocabulary) {
            char item[64], wanted[64];
            snprintf(item, sizeof item, "%s[%zu]", name, i);
            snprintf(wanted, sizeof wanted, "a token id from 0 to %d", vocabulary - 1);
            return field_mismatch(item, wanted, json_at(array, i), error);
        }
        out->items[out->count++] = (bough_token)token;
    }
    return true;
}

#include "checkpoint/config/settings.h"

#include "base/file.h"
#include "base/memory.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    char text[128];
} full_key;

static full_key spell(const settings *from, const char *key) {
    full_key out;
    snprintf(out.text, sizeof out.text, "%s%s%s", from->prefix ? from->prefix : "",
             from->prefix ? "." : "", key);
    return out;
}

const gguf_value *settings_in_metadata(const settings *from, const char *key) {
    return gguf_find(from->metadata, spell(from, key).text);
}

bool settings_has(const settings *from, const char *key) {
    return json_get(from->object, key) || settings_in_metadata(from, key);
}

bool settings_require(const settings *from, const char *key, bough_error *error) {
    return settings_has(from, key) ||
           FAIL(error, BOUGH_INVALID, "%s is missing", spell(from, key).text);
}

/* Returns NaN unless the value is a single number. */
static double number_of(const settings *from, const char *key) {
    const gguf_value *value = settings_in_metadata(from, key);
    if (gguf_count(value) == 1) return gguf_number(value, 0, NAN);
    return json_number(json_get(from->object, key), NAN);
}

bool settings_number(const settings *from, const char *key, double low, double high, double *value,
                     bough_error *error) {
    if (!settings_has(from, key)) return true;
    double number = number_of(from, key);
    if (!isfinite(number))
        return FAIL(error, BOUGH_INVALID, "%s must be one finite number", spell(from, key).text);
    if (number < low || number > high)
        return FAIL(error, BOUGH_INVALID, "%s is %.10g; it must be from %.10g to %.10g",
                    spell(from, key).text, number, low, high);
    *value = number;
    return true;
}

bool settings_float(const settings *from, const char *key, double low, double high, float *value,
                    bough_error *error) {
    double number = *value;
    if (!settings_number(from, key, low, high, &number, error)) return false;
    *value = (float)number;
    return true;
}

bool settings_integer(const settings *from, const char *key, int low, int high, int *value,
                      bough_error *error) {
    double number = *value;
    if (!settings_number(from, key, low, high, &number, error)) return false;
    if (number != floor(number))
        return FAIL(error, BOUGH_INVALID, "%s must be a whole number", spell(from, key).text);
    *value = (int)number;
    return true;
}

bool settings_flag(const settings *from, const char *key, bool *value, bough_error *error) {
    if (!settings_has(from, key)) return true;
    const json *member = json_get(from->object, key);
    double number = json_kind_of(member) == JSON_BOOL ? json_flag(member, 0) : number_of(from, key);
    if (number != 0 && number != 1)
        return FAIL(error, BOUGH_INVALID, "%s must be true or false", spell(from, key).text);
    *value = number == 1;
    return true;
}

bool settings_text(const settings *from, const char *key, slice *value, bough_error *error) {
    if (!settings_has(from, key)) return true;
    const json *member = json_get(from->object, key);
    slice text = json_kind_of(member) == JSON_STRING
                     ? json_string(member)
                     : gguf_string(settings_in_metadata(from, key), 0);
    if (!text.data) return FAIL(error, BOUGH_INVALID, "%s must be a string", spell(from, key).text);
    *value = text;
    return true;
}

bool settings_expect(const settings *from, const char *key, double neutral, bough_error *error) {
    return !settings_has(from, key) || number_of(from, key) == neutral ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s other than %g is not supported",
                spell(from, key).text, neutral);
}

bool settings_expect_flag(const settings *from, const char *key, bough_error *error) {
    bool value = true;
    return settings_flag(from, key, &value, error) &&
           (value ||
            FAIL(error, BOUGH_UNSUPPORTED, "%s false is not supported", spell(from, key).text));
}

bool settings_load(const char *folder, const char *name, json **out, bough_error *error) {
    *out = NULL;
    char *path = memory_format(error, "%s/%s", folder, name);
    if (!path) return false;
    bool ok = json_load(path, out, error);
    if (!ok)
        ok = error->status == BOUGH_NOT_FOUND;
    else if (json_kind_of(*out) != JSON_OBJECT)
        ok = FAIL(error, BOUGH_INVALID, "%s holds %s, not an object", path, json_kind_name(*out));
    free(path);
    return ok;
}

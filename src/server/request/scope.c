#include "server/request/scope.h"

#include "base/numbers.h"
#include "server/request/fields.h"

enum { MAX_FIELD_BYTES = 4096 };

static bool check_field(const json *body, const char *name, bough_error *error) {
    return field_of_kind(body, name, JSON_STRING, NULL, error) &&
           (json_string(json_get(body, name)).length <= MAX_FIELD_BYTES ||
            FAIL(error, BOUGH_INVALID, "'%s' is longer than %d bytes", name, MAX_FIELD_BYTES));
}

/* Values are quoted, so that one value cannot imitate several. */
static void add_part(buffer *out, const char *name, slice value) {
    if (!value.length) return;
    buffer_add_text(out, name);
    json_write_string(out, value);
}

/* Anthropic's `metadata.user_id` is left out: Claude Code changes it with every run. */
bool scope_read(const api_call *call, buffer *out, bough_error *error) {
    static const char *const FIELDS[] = {"cache_salt", "user", "safety_identifier"};
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++)
        if (!check_field(call->body, FIELDS[i], error)) return false;
    slice user = json_string(json_get(call->body, "user"));
    slice identifier = json_string(json_get(call->body, "safety_identifier"));
    add_part(out, "key", call->key);
    add_part(out, "salt", json_string(json_get(call->body, "cache_salt")));
    /* `safety_identifier` is OpenAI's newer name for `user`. */
    add_part(out, "user", user);
    if (!slice_equal(user, identifier)) add_part(out, "user", identifier);
    return buffer_check(out, error);
}

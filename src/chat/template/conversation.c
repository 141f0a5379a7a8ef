/* Checks a conversation's shape. Every error gives the JSON path of the bad value. */
#include "chat/template/conversation.h"

#include "base/numbers.h"

#include <stdio.h>

typedef struct {
    char text[112];
} path;

typedef bool item_check(const json *item, const char *at, bough_error *error);

static path member_path(const char *at, const char *key) {
    path result;
    snprintf(result.text, sizeof result.text, "%.80s.%.24s", at, key);
    return result;
}

static bool is_kind(const json *item, json_kind kind, const char *at, bough_error *error) {
    if (json_kind_of(item) == kind) return true;
    const char *wanted = kind == JSON_STRING  ? "a string"
                         : kind == JSON_ARRAY ? "an array"
                                              : "an object";
    return FAIL(error, BOUGH_INVALID, "%s must be %s, not %s", at, wanted, json_kind_name(item));
}

static bool has_member(const json *object, const char *key, json_kind kind, const char *at,
                       bough_error *error) {
    return is_kind(json_get(object, key), kind, member_path(at, key).text, error);
}

static bool may_have_member(const json *object, const char *key, json_kind kind, const char *at,
                            bough_error *error) {
    return !json_get(object, key) || has_member(object, key, kind, at, error);
}

/* An array of objects. */
static bool check_items(const json *array, item_check *check, const char *at, bough_error *error) {
    if (!is_kind(array, JSON_ARRAY, at, error)) return false;
    for (size_t i = 0; i < json_count(array); i++) {
        path item;
        snprintf(item.text, sizeof item.text, "%.80s[%zu]", at, i);
        if (!is_kind(json_at(array, i), JSON_OBJECT, item.text, error) ||
            !check(json_at(array, i), item.text, error))
            return false;
    }
    return true;
}

static bool check_type(const json *item, const char *only, const char *supported, const char *at,
                       bough_error *error) {
    if (!has_member(item, "type", JSON_STRING, at, error)) return false;
    slice type = json_string(json_get(item, "type"));
    return slice_is(type, only) ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s has the type '%.64s'; only %s supported", at,
                type.data, supported);
}

static bool check_part(const json *part, const char *at, bough_error *error) {
    return part_is_image(part) ||
           (check_type(part, "text", "'text' and 'image_url' are", at, error) &&
            has_member(part, "text", JSON_STRING, at, error));
}

/* A tool, or a call of one. */
static bool check_function(const json *item, const char *at, bough_error *error) {
    return (!json_get(item, "type") || check_type(item, "function", "'function' is", at, error)) &&
           has_member(item, "function", JSON_OBJECT, at, error) &&
           has_member(json_get(item, "function"), "name", JSON_STRING,
                      member_path(at, "function").text, error);
}

static bool check_call(const json *call, const char *at, bough_error *error) {
    if (!check_function(call, at, error) || !may_have_member(call, "id", JSON_STRING, at, error))
        return false;
    json_kind kind = json_kind_of(json_get(json_get(call, "function"), "arguments"));
    return kind == JSON_NULL || kind == JSON_STRING || kind == JSON_OBJECT ||
           FAIL(error, BOUGH_INVALID, "%s.function.arguments must be a string or an object", at);
}

/* Templates build control tokens from roles, so only these roles are allowed. */
static bool check_role(const json *message, const char *at, bough_error *error) {
    static const char *const roles[] = {"system", "developer", "user", "assistant", "tool"};
    if (!has_member(message, "role", JSON_STRING, at, error)) return false;
    slice role = json_string(json_get(message, "role"));
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (slice_is(role, roles[i])) return true;
    return FAIL(error, BOUGH_INVALID,
                "%s.role must be system, developer, user, assistant or tool, not '%.64s'", at,
                role.data);
}

size_t message_count_images(const json *message) {
    const json *content = json_get(message, "content");
    size_t count = 0;
    for (size_t i = 0; i < json_count(content); i++) count += part_is_image(json_at(content, i));
    return count;
}

const json *message_reasoning(const json *message) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_kind_of(json_get(message, names[i])) == JSON_STRING)
            return json_get(message, names[i]);
    return NULL;
}

static bool check_content(const json *message, const char *at, bough_error *error) {
    const json *content = json_get(message, "content");
    slice role = json_string(json_get(message, "role"));
    if (message_count_images(message) && !slice_is(role, "user") && !slice_is(role, "tool"))
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "only a user's message or a tool's result can hold an image, but one from the "
                    "%s does",
                    role.data);
    if (json_kind_of(content) == JSON_ARRAY)
        return check_items(content, check_part, member_path(at, "content").text, error);
    return !content || json_kind_of(content) == JSON_STRING ||
           FAIL(error, BOUGH_INVALID, "%s.content must be a string or an array of parts", at);
}

static bool check_message(const json *message, const char *at, bough_error *error) {
    static const char *const texts[] = {"name", "tool_call_id", "reasoning_content"};
    if (!check_role(message, at, error) || !check_content(message, at, error)) return false;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (!may_have_member(message, texts[i], JSON_STRING, at, error)) return false;
    const json *calls = json_get(message, "tool_calls");
    return !calls || check_items(calls, check_call, member_path(at, "tool_calls").text, error);
}

static bool check_variables(const json *variables, bough_error *error) {
    if (!is_kind(variables, JSON_OBJECT, "the template's variables", error)) return false;
    for (json_member member = {0}; json_next(variables, &member);)
        if (strcmp(member.key, "messages") == 0 || strcmp(member.key, "tools") == 0)
            return FAIL(error, BOUGH_INVALID, "the template's variables cannot set '%s'",
                        member.key);
    return true;
}

bool conversation_check(const conversation *turns, bough_error *error) {
    if (!check_items(turns->messages, check_message, "messages", error)) return false;
    if (json_count(turns->messages) == 0)
        return FAIL(error, BOUGH_INVALID, "messages must not be empty");
    return (!turns->tools || check_items(turns->tools, check_function, "tools", error)) &&
           (!turns->variables || check_variables(turns->variables, error));
}

#include "text/tokenizer/component.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "base/utf8.h"

bool component_is(const json *component, const char *type) {
    return slice_is(json_string(json_get(component, "type")), type);
}

bool component_each(const json *root, const char *list_key, component_reader *read, void *stage,
                    bough_error *error) {
    if (!root) return true;
    if (!component_is(root, "Sequence")) return read(stage, root, error);
    const json *list = json_get(root, list_key);
    if (json_kind_of(list) != JSON_ARRAY)
        return FAIL(error, BOUGH_INVALID, "a Sequence has no list of %s", list_key);
    for (size_t i = 0; i < json_count(list); i++)
        if (!component_each(json_at(list, i), list_key, read, stage, error)) return false;
    return true;
}

bool component_refuse(const json *component, bough_error *error) {
    slice type = json_string(json_get(component, "type"));
    if (!type.length) return FAIL(error, BOUGH_INVALID, "the type is missing");
    return FAIL(error, BOUGH_UNSUPPORTED, "%s is not supported", printable(type).text);
}

bool component_check_room(size_t count, bough_error *error) {
    return count < MAX_STAGE_STEPS ||
           FAIL(error, BOUGH_UNSUPPORTED, "there are more than %d steps", MAX_STAGE_STEPS);
}

bool component_literal(const json *component, const char *key, literal_text *out,
                       bough_error *error) {
    const json *value = json_get(component, key);
    slice text = json_string(value);
    if (json_kind_of(value) != JSON_STRING || text.length > MAX_LITERAL_BYTES ||
        utf8_valid_length(text) < text.length)
        return FAIL(error, BOUGH_INVALID, "\"%s\" must be a string of at most %d bytes", key,
                    MAX_LITERAL_BYTES);
    memcpy(out->data, text.data, text.length);
    out->length = text.length;
    return true;
}

bool component_metaspace(const json *component, literal_text *mark, prepend_scheme *scheme,
                         bough_error *error) {
    static const char *const names[] = {"always", "first", "never"};
    int32_t code;
    if (!component_literal(component, "replacement", mark, error)) return false;
    if (!mark->length || utf8_next(mark->data, mark->length, &code) != mark->length)
        return FAIL(error, BOUGH_INVALID, "Metaspace's replacement must be one character");
    /* Older files have only add_prefix_space. */
    bool adds = json_flag(json_get(component, "add_prefix_space"), true);
    const json *given = json_get(component, "prepend_scheme");
    slice name = !adds ? slice_of("never") : given ? json_string(given) : slice_of("always");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *scheme = (prepend_scheme)i;
        if (slice_is(name, names[i])) return true;
    }
    return FAIL(error, BOUGH_UNSUPPORTED, "the prepend_scheme \"%s\" is not supported",
                printable(name).text);
}

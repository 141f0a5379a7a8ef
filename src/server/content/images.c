#include "server/content/images.h"

#include "server/content/base64.h"
#include "server/request/fields.h"

enum { SHORTEST_BASE64 = 32 }; /* no image file is shorter */

static bool refuse_reference(bough_error *error) {
    return FAIL(error, BOUGH_UNSUPPORTED,
                "this server fetches no URL and opens no file; send the image itself, as base64 or "
                "a data URL");
}

static bool read_file(slice text, image_list *out, bough_error *error) {
    buffer contents = {0};
    if (base64_read_file(text, &contents, error)) return image_list_add(out, &contents, error);
    buffer_free(&contents);
    return false;
}

static bool read_url(const json *url, image_list *out, bough_error *error) {
    if (json_kind_of(url) == JSON_OBJECT) url = json_get(url, "url");
    if (json_kind_of(url) != JSON_STRING)
        return FAIL(error, BOUGH_INVALID, "'image_url' must hold a data URL");
    slice text = json_string(url);
    if (!is_data_url(text) && (text.length < SHORTEST_BASE64 || strpbrk(text.data, ".:\\")))
        return refuse_reference(error);
    return read_file(text, out, error);
}

static bool read_source(const json *source, image_list *out, bough_error *error) {
    slice type = json_string(json_get(source, "type")), data;
    if (slice_is(type, "url")) return read_url(json_get(source, "url"), out, error);
    if (slice_is(type, "file")) return refuse_reference(error);
    if (!slice_is(type, "base64"))
        return FAIL(error, BOUGH_INVALID, "'source' must be an object of the type \"base64\"");
    return field_text(source, "data", &data, error) && read_file(data, out, error);
}

bool image_read_part(const json *part, image_list *out, bough_error *error) {
    const json *source = json_get(part, "source"), *url = json_get(part, "image_url");
    if (source) return read_source(source, out, error);
    if (!url && json_get(part, "file_id")) return refuse_reference(error);
    return read_url(url, out, error);
}

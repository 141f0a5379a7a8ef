#include "server/images.h"

#include "chat/conversation.h"
#include "server/fields.h"

#include <strings.h>

enum { SHORTEST_BASE64 = 32 }; /* no image file is shorter */

bool image_refuse_reference(bough_error *error) {
    return FAIL(error, BOUGH_UNSUPPORTED,
                "this server fetches no URL and opens no file; send the image itself, as base64 or "
                "a data URL");
}

/* -1 for a character of neither the usual alphabet nor the one for URLs. */
static int digit_of(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    if (c == '+' || c == '-') return 62;
    return c == '/' || c == '_' ? 63 : -1;
}

static bool is_blank(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

/* Lines may be wrapped, and padding is optional. Returns the length of what is base64. */
static size_t decode_base64(slice text, buffer *out) {
    size_t at = 0;
    for (unsigned bits = 0, count = 0; at < text.length; at++) {
        int digit = digit_of(text.data[at]);
        if (digit < 0 && is_blank(text.data[at])) continue;
        if (digit < 0) break;
        bits = bits << 6 | (unsigned)digit;
        count += 6;
        if (count < 8) continue;
        count -= 8;
        buffer_add_byte(out, (char)(bits >> count));
    }
    while (at < text.length && (text.data[at] == '=' || is_blank(text.data[at]))) at++;
    return at;
}

static bool read_base64(slice text, image_list *out, bough_error *error) {
    buffer contents = {0};
    size_t good = decode_base64(text, &contents);
    if (good == text.length) return image_list_add(out, &contents, error);
    buffer_free(&contents);
    return FAIL(error, BOUGH_INVALID, "the image is not valid base64 (at character %zu)", good);
}

/* The stated media type is often wrong, and is ignored. */
static bool read_data_url(slice url, image_list *out, bough_error *error) {
    static const char MARK[] = ";base64,";
    size_t start = strcspn(url.data, ",") + 1, length = strlen(MARK);
    if (start < length || strncasecmp(url.data + start - length, MARK, length) != 0)
        return FAIL(error, BOUGH_INVALID, "a data URL must have the form data:TYPE;base64,DATA");
    return read_base64((slice){url.data + start, url.length - start}, out, error);
}

static bool is_data_url(slice text) {
    return strncasecmp(text.data, "data:", strlen("data:")) == 0;
}

bool image_read_url(const json *url, image_list *out, bough_error *error) {
    if (json_kind_of(url) == JSON_OBJECT) url = json_get(url, "url");
    if (json_kind_of(url) != JSON_STRING)
        return FAIL(error, BOUGH_INVALID, "'image_url' must hold a data URL");
    slice text = json_string(url);
    if (is_data_url(text)) return read_data_url(text, out, error);
    if (text.length < SHORTEST_BASE64 || strpbrk(text.data, ".:\\"))
        return image_refuse_reference(error);
    return read_base64(text, out, error);
}

bool image_read_source(const json *source, image_list *out, bough_error *error) {
    slice type = json_string(json_get(source, "type")), data;
    if (slice_is(type, "url")) return image_read_url(json_get(source, "url"), out, error);
    if (slice_is(type, "file")) return image_refuse_reference(error);
    if (!slice_is(type, "base64"))
        return FAIL(error, BOUGH_INVALID, "'source' must be an object of the type \"base64\"");
    return field_text(source, "data", &data, error) &&
           (is_data_url(data) ? read_data_url : read_base64)(data, out, error);
}

bool image_read_messages(const json *messages, image_list *out, bough_error *error) {
    for (size_t i = 0; i < json_count(messages); i++) {
        const json *content = json_get(json_at(messages, i), "content");
        for (size_t j = 0; j < json_count(content); j++) {
            const json *part = json_at(content, j);
            if (part_is_image(part) && !image_read_url(json_get(part, "image_url"), out, error))
                return FAIL_IN(error, "messages[%zu].content[%zu]", i, j);
        }
    }
    return true;
}

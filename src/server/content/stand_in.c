#include "server/content/stand_in.h"

#include "base/numbers.h"
#include "server/content/base64.h"

enum { LONGEST_WORD = 512 }; /* a longer string of base64 is taken for an encoded file */

static bool is_encoded(slice text) {
    return base64_start(text) || (text.length > LONGEST_WORD && is_base64(text));
}

static bool is_bookkeeping(const char *key) {
    static const char *const keys[] = {"type",   "id",          "call_id",   "tool_use_id",
                                       "caller", "fingerprint", "signature", "cache_control"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0) return true;
    return slice_starts_with(slice_of(key), "internal_");
}

static void write_value(buffer *out, const json *value);

static void write_object(buffer *out, const json *object, bool outermost) {
    const char *separator = "";
    buffer_add_byte(out, '{');
    for (json_member member = {0}; json_next(object, &member);) {
        if (!member.value || slice_starts_with(slice_of(member.key), "encrypted_") ||
            (outermost && is_bookkeeping(member.key)))
            continue;
        buffer_add_text(out, separator);
        json_write_string(out, slice_of(member.key));
        buffer_add_byte(out, ':');
        write_value(out, member.value);
        separator = ",";
    }
    buffer_add_byte(out, '}');
}

static void write_value(buffer *out, const json *value) {
    if (json_kind_of(value) == JSON_OBJECT) {
        write_object(out, value, false);
    } else if (json_kind_of(value) == JSON_ARRAY) {
        buffer_add_byte(out, '[');
        for (size_t i = 0; i < json_count(value); i++) {
            if (i) buffer_add_byte(out, ',');
            write_value(out, json_at(value, i));
        }
        buffer_add_byte(out, ']');
    } else if (is_encoded(json_string(value))) {
        buffer_add_text(out, "\"(data left out)\"");
    } else {
        json_write(out, value);
    }
}

void stand_in_write_members(buffer *out, const json *item) { write_object(out, item, true); }

void stand_in_item(transcript *out, const json *item) {
    buffer line = {0};
    buffer_format(&line, "[%.64s ", json_string(json_get(item, "type")).data);
    stand_in_write_members(&line, item);
    buffer_add_byte(&line, ']');
    transcript_line(out, &line);
}

void stand_in_left_out(transcript *out, const char *what, const char *why) {
    buffer line = {0};
    buffer_format(&line, "[%s was left out: %s.]", what, why);
    transcript_line(out, &line);
}

void stand_in_summary(transcript *out, slice summary) {
    transcript_begin(out, "user");
    transcript_text(out, slice_of("[A summary of the conversation so far:]"));
    transcript_text(out, summary);
}

/* Writing a conversation as JSON: "[", its messages, then message_end_list. */
#pragma once

#include "base/json.h"

/* A comma follows it. */
static inline void message_write(buffer *out, const char *role, slice content) {
    buffer_format(out, "{\"role\":\"%s\",\"content\":", role);
    json_write_string(out, content);
    buffer_add_text(out, "},");
}

/* There must be at least one message. */
static inline void message_end_list(buffer *out) {
    if (!out->failed) out->data[out->length - 1] = ']';
}

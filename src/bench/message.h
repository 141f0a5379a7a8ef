/* Writes a conversation as a JSON array. The caller writes "[", then calls message_write for each
 * message, and ends with message_end_list. */
#pragma once

#include "base/json.h"

/* Writes one message, followed by a comma. */
static inline void message_write(buffer *out, const char *role, slice content) {
    buffer_format(out, "{\"role\":\"%s\",\"content\":", role);
    json_write_string(out, content);
    buffer_add_text(out, "},");
}

/* Replaces the last comma with "]". There must be at least one message. */
static inline void message_end_list(buffer *out) {
    if (!out->failed) out->data[out->length - 1] = ']';
}

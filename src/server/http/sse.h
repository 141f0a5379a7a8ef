/* Writing server-sent events. An event's data must be a single line. */
#pragma once

#include "base/buffer.h"

static inline void sse_begin(buffer *out) { buffer_add_text(out, "data: "); }

/* A named event, whose data is a JSON object with that name as its "type". The object is left
 * open. */
static inline void sse_begin_typed(buffer *out, const char *type) {
    buffer_format(out, "event: %s\ndata: {\"type\":\"%s\"", type, type);
}

static inline void sse_end(buffer *out) { buffer_add_text(out, "\n\n"); }
static inline void sse_end_typed(buffer *out) { buffer_add_text(out, "}\n\n"); }

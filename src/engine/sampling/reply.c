#include "engine/sampling/reply.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"

static bool reserve(buffer *text, size_t bytes, bough_error *error) {
    return GROW(text->data, text->capacity, bytes + 1, error);
}

bool reply_open(reply_text *reply, const slice *stops, size_t stop_count, bool drop_space,
                size_t longest_piece, bough_error *error) {
    *reply = (reply_text){stops, stop_count, drop_space};
    size_t longest_stop = 0;
    for (size_t i = 0; i < stop_count; i++) longest_stop = MAX(longest_stop, stops[i].length);
    /* Up to 3 bytes wait for the rest of their character, and a bad byte becomes 3. */
    size_t bytes = longest_piece + 3, text = longest_stop + 3 * bytes;
    return reserve(&reply->bytes, bytes, error) && reserve(&reply->held, text, error) &&
           reserve(&reply->hidden, text, error) && reserve(&reply->ready, text, error);
}

void reply_close(reply_text *reply) {
    buffer_free(&reply->bytes);
    buffer_free(&reply->held);
    buffer_free(&reply->hidden);
    buffer_free(&reply->ready);
}

static void drop_front(buffer *text, size_t length) {
    memmove(text->data, text->data + length, text->length - length);
    buffer_truncate(text, text->length - length);
}

typedef enum { MATCH_NONE, MATCH_POSSIBLE, MATCH_WHOLE } match;

static match match_at_start(const reply_text *reply, slice text) {
    match found = MATCH_NONE;
    for (size_t i = 0; i < reply->stop_count; i++) {
        slice stop = reply->stops[i];
        if (memcmp(text.data, stop.data, MIN(text.length, stop.length)) != 0) continue;
        if (text.length >= stop.length) return MATCH_WHOLE;
        found = MATCH_POSSIBLE;
    }
    return found;
}

/* Returns how much of the held text is final. A partial match of a stop string takes precedence
 * over a complete match that starts later, so the result does not depend on how the text was split
 * into tokens. */
static size_t final_length(reply_text *reply, bool at_end) {
    const buffer *held = &reply->held;
    size_t at = 0;
    for (; at < held->length; at++) {
        match found = match_at_start(reply, (slice){held->data + at, held->length - at});
        reply->stopped = found == MATCH_WHOLE;
        if (reply->stopped || (found == MATCH_POSSIBLE && !at_end)) break;
    }
    return at;
}

/* Notes whether the bytes that were just added to `held` are hidden. */
static void mark_added(reply_text *reply, bool hidden) {
    while (reply->hidden.length < reply->held.length && !reply->hidden.failed)
        buffer_add_byte(&reply->hidden, (char)hidden);
    reply->held.failed |= reply->hidden.failed;
}

static void hold_text(reply_text *reply, slice piece, bool at_end) {
    buffer_add(&reply->bytes, piece.data, piece.length);
    drop_front(&reply->bytes, utf8_add_repaired(&reply->held, buffer_view(&reply->bytes), at_end));
    mark_added(reply, false);
}

static slice release(reply_text *reply, bool at_end) {
    size_t length = reply->held.failed ? 0 : final_length(reply, at_end);
    buffer_truncate(&reply->ready, 0);
    buffer_add(&reply->ready, "", 0); /* ends it with a NUL, even if nothing follows */
    for (size_t at = 0; at < length; at++)
        if (!reply->hidden.data[at]) buffer_add_byte(&reply->ready, reply->held.data[at]);
    drop_front(&reply->held, length);
    drop_front(&reply->hidden, length);
    return buffer_view(&reply->ready);
}

static slice advance(reply_text *reply, slice piece, bool at_end) {
    if (reply->stopped) return slice_of("");
    hold_text(reply, piece, at_end);
    return release(reply, at_end);
}

bool reply_stop_holds(slice stop, slice piece) {
    return piece.length && memmem(stop.data, stop.length, piece.data, piece.length);
}

slice reply_add_control(reply_text *reply, slice piece) {
    bool is_wanted = false;
    for (size_t i = 0; i < reply->stop_count; i++)
        is_wanted |= reply_stop_holds(reply->stops[i], piece);
    if (!is_wanted || reply->stopped) return slice_of("");
    hold_text(reply, slice_of(""), true);
    buffer_add(&reply->held, piece.data, piece.length);
    mark_added(reply, true);
    return release(reply, false);
}

slice reply_add(reply_text *reply, slice piece) {
    if (reply->drop_space && piece.length) {
        reply->drop_space = false;
        if (piece.data[0] == ' ') piece = (slice){piece.data + 1, piece.length - 1};
    }
    return advance(reply, piece, false);
}

slice reply_finish(reply_text *reply) { return advance(reply, slice_of(""), true); }

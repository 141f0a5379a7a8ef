#include "chat/syntax/parts.h"

#include "base/memory.h"

static chat_part *open_part(const part_list *parts) {
    chat_part *last = parts->count ? &parts->items[parts->count - 1] : NULL;
    return last && !last->closed ? last : NULL;
}

static chat_part *begin(part_list *parts, chat_part_kind kind) {
    bough_error ignored;
    if (!GROW(parts->items, parts->capacity, parts->count + 1, &ignored)) {
        parts->failed = true;
        return NULL;
    }
    parts->items[parts->count] = (chat_part){kind, .call = parts->calls};
    return &parts->items[parts->count++];
}

static void append(part_list *parts, chat_part_kind kind, slice text) {
    if (!text.length) return;
    chat_part *part = open_part(parts) ? open_part(parts) : begin(parts, kind);
    if (!part) return;
    buffer_add(&part->text, text.data, text.length);
    parts->failed |= part->text.failed;
}

static void append_text(part_list *parts, slice text) {
    const reply_text *stopper = &parts->stopper;
    append(parts, CHAT_TEXT, text);
    parts->over |= stopper->stopped;
    parts->failed |= stopper->bytes.failed || stopper->held.failed || stopper->ready.failed;
}

void parts_close(part_list *parts, bool cut) {
    append_text(parts, reply_finish(&parts->stopper));
    chat_part *part = open_part(parts);
    if (!part) return;
    part->closed = true;
    part->cut = cut && !parts->over;
}

void parts_add(part_list *parts, chat_part_kind kind, slice text) {
    if (parts->over || !text.length) return;
    const chat_part *open = open_part(parts);
    /* Even with no part open, the stopper may be holding back the start of a text part. */
    if ((open ? open->kind : CHAT_TEXT) != kind) parts_close(parts, false);
    if (kind == CHAT_TEXT)
        append_text(parts, reply_add(&parts->stopper, text));
    else if (!parts->over)
        append(parts, kind, text);
}

bool parts_await_control(const part_list *parts, slice piece) {
    for (size_t i = 0; i < parts->stopper.stop_count; i++)
        if (reply_stop_holds(parts->stopper.stops[i], piece)) return !parts->over;
    return false;
}

void parts_add_control(part_list *parts, slice piece) {
    if (!parts->over) append_text(parts, reply_add_control(&parts->stopper, piece));
}

void parts_begin_call(part_list *parts, slice name) {
    parts_close(parts, false);
    parts->over |= parts->single_call && parts->calls;
    chat_part *part = parts->over ? NULL : begin(parts, CHAT_CALL);
    if (!part) return;
    parts->calls++;
    buffer_add(&part->name, name.data, name.length);
    parts->failed |= part->name.failed;
}

void parts_free(part_list *parts) {
    for (size_t i = 0; i < parts->count; i++) {
        buffer_free(&parts->items[i].text);
        buffer_free(&parts->items[i].name);
    }
    free(parts->items);
    reply_close(&parts->stopper);
}

bool parts_next(part_list *parts, chat_event *event) {
    if (parts->reported == parts->count) return false;
    const chat_part *part = &parts->items[parts->reported];
    *event = (chat_event){CHAT_BEGIN, part, parts->reported, slice_of("")};
    if (!parts->reported_begin) {
        parts->reported_begin = true;
    } else if (parts->reported_length < part->text.length) {
        event->kind = CHAT_DELTA;
        event->text = (slice){part->text.data + parts->reported_length,
                              part->text.length - parts->reported_length};
        parts->reported_length = part->text.length;
    } else if (part->closed) {
        event->kind = CHAT_END;
        parts->reported++;
        parts->reported_length = 0;
        parts->reported_begin = false;
    } else {
        return false;
    }
    return true;
}

slice parts_stop_string(const part_list *parts) {
    const reply_text *stopper = &parts->stopper;
    for (size_t i = 0; stopper->stopped && i < stopper->stop_count; i++)
        if (slice_starts_with(buffer_view(&stopper->held), stopper->stops[i].data))
            return stopper->stops[i];
    return slice_of("");
}

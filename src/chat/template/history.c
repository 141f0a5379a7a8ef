#include "chat/template/history.h"

#include "base/memory.h"
#include "chat/template/conversation.h"

/* A call or a result. */
typedef struct tool_item {
    const json *source;
    bool is_call, repeated;
    size_t turn; /* the number of its assistant turn; for a result, of the last turn before it */
    size_t first_image;
    slice key;
    const struct tool_item *partner;
} tool_item;

/* The ways to pair results with calls, most reliable first. Only an id can match a call from before
 * the assistant's last turn. */
typedef enum { BY_ID, BY_NAME, BY_POSITION, PAIRING_COUNT } pairing;

static size_t count_items(const json *messages, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += json_count(message_calls(json_at(messages, i))) +
                 message_has_role(json_at(messages, i), "tool");
    return total;
}

static void list_items(tool_item *out, const json *messages, size_t count) {
    size_t turn = 0, images = 0;
    bool after_assistant = false;
    for (size_t i = 0; i < count; i++) {
        const json *message = json_at(messages, i), *calls = message_calls(message);
        bool is_assistant = message_has_role(message, "assistant");
        /* Some clients send the text that goes with calls as a message after them. */
        turn += json_count(calls) || (is_assistant && !after_assistant);
        after_assistant = is_assistant;
        for (size_t j = 0; j < json_count(calls); j++)
            *out++ = (tool_item){.source = json_at(calls, j), .is_call = true, .turn = turn};
        if (message_has_role(message, "tool"))
            *out++ = (tool_item){.source = message, .turn = turn, .first_image = images};
        images += message_count_images(message);
    }
}

/* ---- Pairing ---- */

static slice key_of(const tool_item *item, pairing way) {
    const json *source = item->source;
    if (way == BY_POSITION) return slice_of("any");
    if (way == BY_ID) return json_string(json_get(source, item->is_call ? "id" : "tool_call_id"));
    return json_string(json_get(item->is_call ? json_get(source, "function") : source, "name"));
}

/* By key, and then in the conversation's order. */
static int compare_items(const void *left, const void *right) {
    const tool_item *a = *(tool_item *const *)left, *b = *(tool_item *const *)right;
    if (a->key.length != b->key.length) return a->key.length < b->key.length ? -1 : 1;
    int order = memcmp(a->key.data, b->key.data, a->key.length);
    return order ? order : (a > b) - (a < b);
}

/* Each result is paired with the first unanswered call in the last earlier message that has calls
 * with its key. Ids need not be unique: some clients number the calls of each message from zero. */
static void pair_sorted(tool_item **items, size_t count, pairing way) {
    const tool_item *last_call = NULL;
    size_t next = 0, end = 0; /* the range of unanswered calls */
    for (size_t i = 0; i < count; i++) {
        tool_item *item = items[i];
        if (last_call && !slice_equal(last_call->key, item->key)) last_call = NULL;
        bool same_turn = last_call && last_call->turn == item->turn;
        if (item->is_call) {
            if (!same_turn) next = i;
            end = i + 1;
            last_call = item;
        } else if (last_call && next < end && (same_turn || way == BY_ID)) {
            item->partner = items[next];
            items[next++]->partner = item;
        } else if (same_turn && way == BY_ID) {
            item->partner = last_call;
            item->repeated = true;
        }
    }
}

static bool pair_items(tool_item *items, size_t count, bough_error *error) {
    tool_item **sorted = NEW_ARRAY(tool_item *, count, error);
    if (!sorted) return false;
    for (pairing way = BY_ID; way < PAIRING_COUNT; way++) {
        size_t free_count = 0;
        for (size_t i = 0; i < count; i++) {
            items[i].key = key_of(&items[i], way);
            if (!items[i].partner && items[i].key.length) sorted[free_count++] = &items[i];
        }
        qsort((void *)sorted, free_count, sizeof *sorted, compare_items);
        pair_sorted(sorted, free_count, way);
    }
    free((void *)sorted);
    return true;
}

/* ---- Ordering ---- */

static void add_results(history *out, const tool_item *calls, size_t count, bool answer_all) {
    while (!answer_all && count && !calls[count - 1].partner) count--;
    for (size_t i = 0; i < count; i++) {
        const tool_item *result = calls[i].partner;
        out->entries[out->count++] =
            (history_entry){.message = result ? result->source : NULL,
                            .call = calls[i].source,
                            .first_image = result ? result->first_image : 0};
    }
}

static void add_entries(history *out, const json *messages, size_t count, const tool_item *items,
                        bool answer_all) {
    for (size_t i = 0, images = 0; i < count; i++) {
        const json *message = json_at(messages, i);
        const tool_item *result = message_has_role(message, "tool") ? items++ : NULL;
        history_entry entry = {.message = message, .first_image = images};
        images += message_count_images(message);
        if (result && result->partner) {
            if (!result->repeated) continue; /* it already stands after its call */
            entry.call = result->partner->source;
            entry.repeated = true;
        }
        out->entries[out->count++] = entry;
        add_results(out, items, json_count(message_calls(message)), answer_all);
        items += json_count(message_calls(message));
    }
}

bool history_order(history *out, const json *messages, size_t count, bool answer_all,
                   bough_error *error) {
    size_t item_count = count_items(messages, count);
    *out = (history){.entries = NEW_ARRAY(history_entry, count + item_count, error)};
    tool_item *items = out->entries ? NEW_ARRAY(tool_item, item_count, error) : NULL;
    if (!items) return false;
    list_items(items, messages, count);
    bool ok = pair_items(items, item_count, error);
    if (ok) add_entries(out, messages, count, items, answer_all);
    free(items);
    return ok;
}

bough_image *history_order_images(const json *messages, const bough_image *images, size_t count,
                                  bough_error *error) {
    history order;
    bough_image *out = history_order(&order, messages, json_count(messages), false, error)
                           ? NEW_ARRAY(bough_image, count, error)
                           : NULL;
    for (size_t i = 0, placed = 0; out && i < order.count; i++) {
        history_entry entry = order.entries[i];
        size_t end = entry.first_image + message_count_images(entry.message);
        INVARIANT(end <= count);
        for (size_t j = entry.first_image; j < end; j++) out[placed++] = images[j];
    }
    free(order.entries);
    return out;
}

#include "engine/kv_cache/spacing.h"

#include <limits.h>

enum {
    /* A prompt's last snapshot is placed a few tokens before its end, for two reasons. A template
     * may write the reply's opening differently once it is history. And repeating the same prompt
     * must run at least one token, to get logits. */
    OPENING_TOKENS = 32,
    PLAIN_TAIL = 4,
    TAIL_GAP = 16,
    PINNED_GAP = 64,
    MESSAGE_GAP = 128,
    THINNED_GAP = 256,
    ANYWHERE_GAP = 512,
    SLICE_GAP = 8,   /* more than the marker tokens between an image's slices */
    NEWEST_KEPT = 2, /* the snapshots at the end of the reply and of the prompt */
};

static bool ends_message(const spaced_prompt *prompt, int position) {
    for (size_t i = 0; i < prompt->stops->count; i++)
        if (prompt->tokens[position - 1] == prompt->stops->items[i]) return true;
    return false;
}

/* Snapshots are not placed there, because resuming before an image's end means encoding it
 * again. */
static bool is_before_image(const spaced_prompt *prompt, int position) {
    for (int at = position; at < MIN(position + SLICE_GAP, prompt->length); at++)
        if (prompt->tokens[at] == IMAGE_ROW) return true;
    return false;
}

static int tail_of(const spaced_prompt *prompt) {
    for (int at = prompt->length - 1; at > MAX(prompt->length - OPENING_TOKENS, 0); at--)
        if (ends_message(prompt, at)) return at;
    return prompt->length - PLAIN_TAIL;
}

/* The first message is usually a system prompt, which other conversations will start with too. */
static int first_message_end(const spaced_prompt *prompt) {
    int at = 1;
    while (at < prompt->length && !ends_message(prompt, at)) at++;
    return at;
}

/* The last message is the one most often edited. Returns 0 if there is only one. */
static int last_message_start(const spaced_prompt *prompt) {
    int at = tail_of(prompt) - 1;
    while (at > 0 && !ends_message(prompt, at)) at--;
    return MAX(at, 0);
}

bool spacing_ends_first_message(const spaced_prompt *prompt, int position) {
    return position == first_message_end(prompt);
}

snapshot_site spacing_next(const spaced_prompt *prompt, int from) {
    int tail = tail_of(prompt), system = first_message_end(prompt);
    if (tail - from < TAIL_GAP) return (snapshot_site){INT_MAX};
    int last = last_message_start(prompt);
    for (int at = from + TAIL_GAP; at < tail; at++) {
        if (at == last) return (snapshot_site){at, at == system || at == prompt->fork};
        if (at < from + PINNED_GAP) continue;
        int gap = at - from, ahead = prompt->length - at;
        if (at == system || (at == prompt->fork && tail - at >= TAIL_GAP))
            return (snapshot_site){at, true};
        if (gap >= MAX(MESSAGE_GAP, ahead / 3) && ends_message(prompt, at))
            return (snapshot_site){at};
        if (is_before_image(prompt, at)) continue;
        if (prompt->tokens[at - 1] == IMAGE_ROW) return (snapshot_site){at};
        if (gap >= MAX(ANYWHERE_GAP, ahead / 2) && tail - at >= MESSAGE_GAP)
            return (snapshot_site){at};
    }
    return (snapshot_site){tail};
}

/* Lists the path's snapshots, the latest first, up to MAX_THINNED. */
static int list_snapshots(radix_entry *last, const cache_mark *path, int length,
                          radix_entry **out) {
    int count = 0;
    for (radix_entry *parent = last; parent; parent = parent->parent)
        for (radix_entry *child = parent->children; child; child = child->sibling) {
            if (count == MAX_THINNED) return count;
            if (!radix_is_snapshot(child) || !radix_is_on(child, path, length)) continue;
            int at = count++;
            for (; at > 0 && radix_end(out[at - 1]) < radix_end(child); at--) out[at] = out[at - 1];
            out[at] = child;
        }
    return count;
}

int spacing_crowded(const spaced_prompt *prompt, radix_entry *last, const cache_mark *path,
                    int length, radix_entry *out[MAX_THINNED]) {
    radix_entry *all[MAX_THINNED];
    int count = list_snapshots(last, path, length, all), crowded = 0;
    int edited = last_message_start(prompt);
    for (int i = 0, later = length; i < count; i++) {
        int earlier = i + 1 < count ? radix_end(all[i + 1]) : 0;
        bool serves_edit = radix_end(all[i]) <= edited && later > edited;
        if (i >= NEWEST_KEPT && !all[i]->pinned && !serves_edit &&
            later - earlier <= MAX(THINNED_GAP, (length - later) / 2))
            out[crowded++] = all[i];
        else
            later = radix_end(all[i]);
    }
    return crowded;
}

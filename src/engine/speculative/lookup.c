#include "engine/speculative/lookup.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/path.h"

#include <string.h>

enum {
    BETWEEN_REPLIES = IMAGE_ROW, /* never matched, and never proposed */
    LONG_COPY = 8,
    /* After a changed word or line, copied text usually resumes close to where it broke off. A
     * match within RESUME_WITHIN tokens of there counts as RESUME_BONUS tokens longer. */
    RESUME_WITHIN = 24,
    RESUME_BONUS = 4,
};

bool reply_memory_open(reply_memory *replies, bough_error *error) {
    replies->text = NEW_ARRAY(bough_token, REMEMBERED_TOKENS, error);
    replies->scopes = NEW_ARRAY(uint64_t, REMEMBERED_TOKENS, error);
    bool ok = suffixes_open(&replies->index, REMEMBERED_TOKENS, error);
    replies->index.owners = replies->scopes;
    return ok && replies->text && replies->scopes;
}

void reply_memory_close(reply_memory *replies) {
    free(replies->text);
    free(replies->scopes);
    suffixes_close(&replies->index);
}

/* When full, it forgets its older half. */
void reply_memory_add(reply_memory *replies, uint64_t scope, const bough_token *reply, int count) {
    enum { HALF = REMEMBERED_TOKENS / 2 };
    int added = MIN(count, HALF - 1), kept = replies->index.count;
    if (kept + added >= REMEMBERED_TOKENS) {
        memmove(replies->text, replies->text + kept - HALF, HALF * sizeof *reply);
        memmove(replies->scopes, replies->scopes + kept - HALF, HALF * sizeof scope);
        kept = HALF;
        suffixes_clear(&replies->index);
    }
    memcpy(replies->text + kept, reply + count - added, (size_t)added * sizeof *reply);
    replies->text[kept + added] = BETWEEN_REPLIES;
    for (int place = kept; place <= kept + added; place++) replies->scopes[place] = scope;
    suffixes_extend(&replies->index, replies->text, kept + added + 1);
}

void lookup_restart(lookup *state, uint64_t scope) {
    state->scope = scope;
    suffixes_clear(&state->index);
    state->cursor = 0;
}

/* Adds as a match the first place, from the cursor on, that comes after the path's last token. */
static void find_resumption(lookup *state, const bough_token *path, int length) {
    int end = state->cursor ? MIN(state->cursor + RESUME_WITHIN, length) : 0;
    for (int place = state->cursor; place < end; place++) {
        int same = 0;
        while (same < MIN(place, LONG_COPY) && path[place - 1 - same] == path[length - 1 - same])
            same++;
        if (!same) continue;
        matches_add(&state->matches,
                    (suffix_match){path + place, path + length, same + RESUME_BONUS});
        return;
    }
}

/* Moves the cursor to where the previous draft's best match stopped agreeing with the path. */
static void move_cursor(lookup *state, const bough_token *path, int length) {
    const suffix_match *best = &state->matches.items[0];
    int before = state->index.count;
    if (!before || !state->matches.count || best->end != path + before) return;
    int same = 0;
    while (before + same < length && best->next[same] == path[before + same]) same++;
    if (best->length + same >= LONG_COPY) state->cursor = (int)(best->next - path) + same;
}

match_set lookup_begin(lookup *state, const reply_memory *replies, const bough_token *path,
                       int length) {
    move_cursor(state, path, length);
    suffixes_extend(&state->index, path, length);
    state->matches.count = 0;
    suffixes_find(&state->index, path, path, length, 0, &state->matches);
    suffixes_find(&replies->index, replies->text, path, length, state->scope, &state->matches);
    find_resumption(state, path, length);
    return (1U << state->matches.count) - 1;
}

/* The matches are in order of length, so the first for a token is its longest. */
int lookup_next(const lookup *state, match_set asked, int depth, copied_token out[MAX_COPIES]) {
    int count = 0;
    float total = 0;
    for (int i = 0; i < state->matches.count; i++) {
        const suffix_match *match = &state->matches.items[i];
        if (!(asked >> i & 1) || depth >= match->end - match->next) continue;
        bough_token token = match->next[depth];
        float length = (float)match->length, weight = length * length * length;
        total += weight;
        int at = 0;
        while (at < count && out[at].token != token) at++;
        if (at == MAX_COPIES || token == BETWEEN_REPLIES) continue;
        if (at == count) out[count++] = (copied_token){token, .length = match->length + depth};
        out[at].matches |= 1U << i;
        out[at].share += weight;
    }
    for (int i = 0; i < count; i++) {
        copied_token next = out[i];
        next.share /= total;
        int at = i;
        for (; at > 0 && out[at - 1].share < next.share; at--) out[at] = out[at - 1];
        out[at] = next;
    }
    return count;
}

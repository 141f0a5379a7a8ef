#include "engine/speculative/suffixes.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/path.h"

#include <string.h>

enum { BUCKET_BITS = 16, BUCKETS = 1 << BUCKET_BITS, LONGEST_WALK = 48 };

/* A common token's chain is too long to walk, so longer suffixes have chains of their own. */
static const int ORDERS[SUFFIX_ORDERS] = {10, 3, 1};

bool suffixes_open(suffix_index *index, int capacity, bough_error *error) {
    *index = (suffix_index){NEW_ARRAY(int32_t, (size_t)SUFFIX_ORDERS * BUCKETS, error),
                            NEW_ARRAY(int32_t, (size_t)SUFFIX_ORDERS * (size_t)capacity, error)};
    return index->heads && index->links;
}

void suffixes_close(suffix_index *index) {
    free(index->heads);
    free(index->links);
    *index = (suffix_index){0};
}

void suffixes_clear(suffix_index *index) {
    if (index->count) memset(index->heads, 0, sizeof *index->heads * SUFFIX_ORDERS * BUCKETS);
    index->count = 0;
}

static uint64_t owner_at(const suffix_index *index, int place) {
    return index->owners ? index->owners[place] : 0;
}

/* Returns the hash chain for the tokens just before `end`. The owner is part of the hash, so that
 * one owner's text does not crowd out another's. */
static int32_t *head_of(const suffix_index *index, int order, const bough_token *end,
                        uint64_t owner) {
    uint32_t hash = (uint32_t)owner;
    for (int back = 1; back <= ORDERS[order]; back++)
        hash = (hash + (uint32_t)end[-back] + 1) * 2654435761U;
    return &index->heads[order * BUCKETS + (hash >> (32 - BUCKET_BITS))];
}

void suffixes_extend(suffix_index *index, const bough_token *text, int count) {
    for (int place = index->count; place < count; place++)
        for (int order = 0; order < SUFFIX_ORDERS; order++) {
            if (place < ORDERS[order]) continue;
            int32_t *head = head_of(index, order, text + place, owner_at(index, place));
            index->links[place * SUFFIX_ORDERS + order] = *head;
            *head = place;
        }
    index->count = count;
}

void matches_add(match_list *found, suffix_match match) {
    int at = 0;
    while (at < found->count && found->items[at].next != match.next) at++;
    if (at == found->count && at < MAX_MATCHES)
        found->count++;
    else if (found->items[at = MIN(at, MAX_MATCHES - 1)].length >= match.length)
        return;
    for (; at > 0 && found->items[at - 1].length < match.length; at--)
        found->items[at] = found->items[at - 1];
    found->items[at] = match;
}

/* Counts matching tokens backwards. The rows of all images have the same token, so they never
 * match. */
static int agreeing(const bough_token *a_end, const bough_token *b_end, int most) {
    int count = 0;
    while (count < most && a_end[-1 - count] == b_end[-1 - count] && a_end[-1 - count] != IMAGE_ROW)
        count++;
    return count;
}

void suffixes_find(const suffix_index *index, const bough_token *text, const bough_token *path,
                   int length, uint64_t owner, match_list *found) {
    for (int order = 0; order < SUFFIX_ORDERS; order++) {
        int place = length >= ORDERS[order] ? *head_of(index, order, path + length, owner) : 0;
        for (int walked = 0; place && walked < LONGEST_WALK; walked++) {
            int same =
                agreeing(text + place, path + length, MIN(MIN(place, length), LONGEST_MATCH));
            if (same && owner_at(index, place) == owner)
                matches_add(found, (suffix_match){text + place, text + index->count, same});
            place = index->links[place * SUFFIX_ORDERS + order];
        }
    }
}

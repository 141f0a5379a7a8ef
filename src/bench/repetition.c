#include "bench/repetition.h"

#include "base/numbers.h"

enum { LEAST_COPIED = 24, LEAST_COPIED_AT_END = 64, EXAMINED_BYTES = 8192 };

/* `items` are tokens or bytes, and `per_token` is the number of items in a token. */
static bool repeats(const bough_token *items, int count, double per_token) {
    for (int period = 1; period < count; period++) {
        int copied = 0;
        for (int at = period; at < count; at++) {
            copied = items[at] == items[at - period] ? copied + 1 : 0;
            if (copied >= period && copied >= LEAST_COPIED * per_token) return true;
        }
        if (copied >= LEAST_COPIED_AT_END * per_token) return true;
    }
    return false;
}

bool has_repetition(const bough_token *tokens, int count) { return repeats(tokens, count, 1); }

bool text_has_repetition(slice text, int tokens) {
    bough_token bytes[EXAMINED_BYTES];
    size_t count = MIN(text.length, COUNT_OF(bytes));
    for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)text.data[text.length - count + i];
    return repeats(bytes, (int)count, (double)text.length / MAX(tokens, 1));
}

#include "cli/looping.h"

#include "base/numbers.h"

enum { LEAST_COPIED = 24, LEAST_COPIED_AT_END = 64 };

bool is_looping(const bough_token *tokens, int count) {
    for (int period = 1; period < count; period++) {
        int copied = 0;
        for (int at = period; at < count; at++) {
            copied = tokens[at] == tokens[at - period] ? copied + 1 : 0;
            if (copied >= MAX(period, LEAST_COPIED)) return true;
        }
        if (copied >= LEAST_COPIED_AT_END) return true;
    }
    return false;
}

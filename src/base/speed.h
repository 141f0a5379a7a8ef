/* Prefill and decode speeds from a request's usage. Each is 0 if there was nothing to time. */
#pragma once

#include "bough.h"

static inline double speed_of_prompt(const bough_usage *usage) {
    return usage->prompt_ms > 0
               ? 1000.0 * (usage->prompt_tokens - usage->cached_tokens) / usage->prompt_ms
               : 0;
}

/* The first token comes out of prefill, so it is not counted. */
static inline double speed_of_reply(const bough_usage *usage) {
    bool timed = usage->reply_tokens > 1 && usage->reply_ms > 0;
    return timed ? 1000.0 * (usage->reply_tokens - 1) / usage->reply_ms : 0;
}

static inline double tokens_per_pass(const bough_usage *usage) {
    return usage->reply_passes ? (double)(usage->reply_tokens - 1) / usage->reply_passes : 0;
}

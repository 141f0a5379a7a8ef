/* Names a run of whole pages from a sequence's start, as computed by one model on one device. */
#pragma once

#include "engine/pages.h"
#include "engine/path.h"

typedef struct {
    uint64_t high, low;
} cache_key;

/* The key of no tokens at all: of the weights, the kernel set and the KV types. It also runs a
 * short pass and takes in the very bytes that come out, so that a build with other arithmetic or
 * another layout finds none of this one's entries. The pool must be unused. */
bool key_of_model(page_pool *pool, cache_key *out, bough_error *error);
cache_key key_after(cache_key before, const cache_mark page[PAGE_TOKENS]);

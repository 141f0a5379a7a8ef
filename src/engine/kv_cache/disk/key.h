/* A key stands for a path from a sequence's start, as computed by one model on one device. It gives
 * the name of the path's file and the cipher's key, and only the path's own tokens lead to it. */
#pragma once

#include "base/sha256.h"
#include "engine/kv_cache/pages.h"
#include "engine/path.h"

typedef digest cache_key;

/* The key of no tokens at all: of the weights, the kernel set and the KV types. It also runs a
 * short pass and takes in the very bytes that come out, so that a build with other arithmetic or
 * another layout finds none of this one's entries. The pool must be unused. */
bool key_of_model(page_pool *pool, cache_key *out, bough_error *error);
/* `before` ends at a page's start. Fewer than PAGE_TOKENS tokens give a snapshot's key. */
cache_key key_after(cache_key before, const cache_mark *tokens, int count);
/* A value for one purpose, from which neither the key nor other purposes' values can be found. */
digest key_derive(cache_key key, const char *purpose);

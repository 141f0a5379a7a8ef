/* A cache key identifies a token path from the start of a sequence, as computed by one model on one
 * device. The name and the encryption key of the path's file are derived from it, and it can be
 * computed only by someone who knows the tokens. */
#pragma once

#include "base/sha256.h"
#include "engine/kv_cache/pages.h"
#include "engine/path.h"

typedef digest cache_key;

/* Computes the key of the empty path, from the fingerprint, the kernel set and the KV types. It
 * also runs a short pass and hashes the logits, page and state, so that a build with other
 * arithmetic or another memory layout does not find this build's entries. The pool must be
 * unused. */
bool key_of_model(page_pool *pool, cache_key *out, bough_error *error);
/* Extends a key by some tokens. `before` must end at a page boundary. Fewer than PAGE_TOKENS tokens
 * give a snapshot's key. */
cache_key key_after(cache_key before, const cache_mark *tokens, int count);
/* Derives a value for one purpose. It reveals neither the key nor the values for other purposes. */
digest key_derive(cache_key key, const char *purpose);

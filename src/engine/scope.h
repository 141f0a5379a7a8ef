/* A scope is a group of callers who may share what is kept of their requests: cached pages,
 * remembered replies and decoded images. Nothing of that passes from one scope to another. */
#pragma once

#include "base/numbers.h"
#include "base/sha256.h"
#include "engine/path.h"

typedef digest cache_scope;

static inline cache_scope scope_of(const bough_request_options *options) {
    const slice parts[] = {slice_of("scope"), slice_of(options->scope ? options->scope : "")};
    return sha256_parts(parts, COUNT_OF(parts));
}

/* The scope is hashed into a path's first marks. Paths from different scopes therefore diverge at
 * the root of the radix tree, and every key of the disk cache depends on 252 bits of its scope. */
static inline cache_mark scope_mark(cache_scope scope, int position, cache_mark plain) {
    if (position >= (int)COUNT_OF(scope.words)) return plain;
    const slice parts[] = {BYTES_OF(scope), BYTES_OF(plain)};
    return -1 - (cache_mark)(sha256_parts(parts, COUNT_OF(parts)).words[position] >> 1);
}

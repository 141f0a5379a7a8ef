/* SHA-256, for keys that must hold against an adversary. It neither allocates nor fails. */
#pragma once

#include "base/buffer.h"

typedef struct {
    uint64_t words[4];
} digest;

/* Each part is hashed with its length, so that moving a border between parts changes the result. */
digest sha256_parts(const slice *parts, size_t count);

static inline bool digest_equal(digest a, digest b) { return memcmp(&a, &b, sizeof a) == 0; }

/* The bytes of a variable, as a part. */
#define BYTES_OF(variable) ((slice){(const char *)&(variable), sizeof(variable)})

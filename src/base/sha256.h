/* SHA-256, for keys that must withstand an attacker. It neither allocates nor fails. */
#pragma once

#include "base/buffer.h"

typedef struct {
    uint64_t words[4];
} digest;

/* Each part is hashed with its length, so ("ab", "c") and ("a", "bc") give different digests. */
digest sha256_parts(const slice *parts, size_t count);

static inline bool digest_equal(digest a, digest b) { return memcmp(&a, &b, sizeof a) == 0; }

/* The bytes of a variable, as a part. */
#define BYTES_OF(variable) ((slice){(const char *)&(variable), sizeof(variable)})

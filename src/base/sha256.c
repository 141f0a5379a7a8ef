#include "base/sha256.h"

/* Use OpenSSL's older calls: those that OpenSSL 3 prefers allocate memory, and a decode step must
 * not allocate. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

digest sha256_parts(const slice *parts, size_t count) {
    SHA256_CTX state;
    SHA256_Init(&state);
    for (size_t i = 0; i < count; i++) {
        uint64_t length = parts[i].length;
        SHA256_Update(&state, &length, sizeof length);
        SHA256_Update(&state, parts[i].data, parts[i].length);
    }
    digest out;
    SHA256_Final((unsigned char *)out.words, &state);
    return out;
}

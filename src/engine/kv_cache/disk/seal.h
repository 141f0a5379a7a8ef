/* Seals the disk cache's bytes with AES-128-OCB (RFC 7253), an authenticated cipher. In OpenSSL 3.0
 * it is over twice as fast as GCM, and its speed adds to the time of a resume.
 *
 * A file is a series of records, each sealed alone, so that no byte is used before it is known to
 * be right. A record's tag covers its place in the file. */
#pragma once

#include "engine/kv_cache/disk/key.h"

/* Little-endian, with no padding. */
typedef struct {
    char magic[8];
    uint32_t version, index;
    uint8_t nonce[12]; /* random */
    uint8_t unused[4];
    uint8_t tag[16];
} record_header;

/* On disk the header is followed by as many bytes as were sealed. */
typedef struct {
    record_header header;
    uint8_t bytes[STRETCH_BYTES];
} sealed_record;

/* One thread's cipher, and its room for a record. */
typedef struct {
    struct evp_cipher_ctx_st *cipher;
    digest secret;
    uint32_t next_index;
    sealed_record record;
} sealer;

/* Close it after a failure too. A zeroed one may be closed. */
bool sealer_open(sealer *self, bough_error *error);
void sealer_close(sealer *self);

void sealer_start_file(sealer *self, cache_key key);
/* Each takes the record as the file's next, and changes its first `length` bytes in place. */
bool sealer_seal(sealer *self, size_t length);
/* False if the record is damaged, in another place, or under another key. */
bool sealer_unseal(sealer *self, size_t length);

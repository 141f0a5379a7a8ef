/* Encrypts and authenticates ("seals") the disk cache's files with AES-128-OCB (RFC 7253). In
 * OpenSSL 3.0 it is over twice as fast as GCM, which matters because decryption adds to the time to
 * resume.
 *
 * A file is a series of records that are sealed separately, so that no byte is used before it has
 * been authenticated. A record's tag also covers its index in the file. */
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
/* Both treat `record` as the file's next record, and transform its first `length` bytes in
 * place. */
bool sealer_seal(sealer *self, size_t length);
/* Returns false if the record is damaged, out of order, or sealed with another key. */
bool sealer_unseal(sealer *self, size_t length);

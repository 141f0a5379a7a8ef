#include "engine/kv_cache/disk/seal.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

enum { FORMAT_VERSION = 3 };

bool sealer_open(sealer *self, bough_error *error) {
    self->cipher = EVP_CIPHER_CTX_new();
    if (!self->cipher) return FAIL_MEMORY(error);
    return EVP_CipherInit_ex(self->cipher, EVP_aes_128_ocb(), NULL, NULL, NULL, true) ||
           FAIL(error, BOUGH_UNSUPPORTED, "this system's OpenSSL does not offer AES-OCB");
}

void sealer_close(sealer *self) { EVP_CIPHER_CTX_free(self->cipher); }

void sealer_start_file(sealer *self, cache_key key) {
    self->secret = key_derive(key, "seal");
    self->next_index = 0;
}

static record_header next_header(sealer *self) {
    return (record_header){
        .magic = "BOUGHKV", .version = FORMAT_VERSION, .index = self->next_index++};
}

/* All of the header but the tag is authenticated with the bytes. */
static bool run_cipher(sealer *self, size_t length, bool sealing) {
    EVP_CIPHER_CTX *cipher = self->cipher;
    record_header *header = &self->record.header;
    uint8_t *bytes = self->record.bytes;
    const uint8_t *secret = (const uint8_t *)self->secret.words;
    int done, last;
    return EVP_CipherInit_ex(cipher, NULL, NULL, secret, header->nonce, sealing) &&
           (sealing ||
            EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, sizeof header->tag, header->tag)) &&
           EVP_CipherUpdate(cipher, NULL, &done, (const uint8_t *)header,
                            offsetof(record_header, tag)) &&
           EVP_CipherUpdate(cipher, bytes, &done, bytes, (int)length) &&
           EVP_CipherFinal_ex(cipher, bytes + done, &last);
}

bool sealer_seal(sealer *self, size_t length) {
    record_header *header = &self->record.header;
    *header = next_header(self);
    return RAND_bytes(header->nonce, sizeof header->nonce) == 1 && run_cipher(self, length, true) &&
           EVP_CIPHER_CTX_ctrl(self->cipher, EVP_CTRL_AEAD_GET_TAG, sizeof header->tag,
                               header->tag);
}

bool sealer_unseal(sealer *self, size_t length) {
    record_header wanted = next_header(self);
    return memcmp(&self->record.header, &wanted, offsetof(record_header, nonce)) == 0 &&
           run_cipher(self, length, false);
}

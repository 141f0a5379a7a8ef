#include "engine/kv_cache/disk/key.h"

#include <xxhash.h>

/* The short pass writes neither a drafter's part of a page nor more than the start of a ring. Raise
 * this whenever a back end changes how those are laid out. */
enum { LAYOUT_VERSION = 2 };

static cache_key key_with(cache_key before, const void *bytes, size_t length) {
    const slice parts[] = {BYTES_OF(before), {bytes, length}};
    return sha256_parts(parts, COUNT_OF(parts));
}

cache_key key_after(cache_key before, const cache_mark *tokens, int count) {
    return key_with(before, tokens, (size_t)count * sizeof *tokens);
}

digest key_derive(cache_key key, const char *purpose) {
    const slice parts[] = {slice_of(purpose), BYTES_OF(key)};
    return sha256_parts(parts, COUNT_OF(parts));
}

static cache_key key_with_place(cache_key key, const page_pool *pool, place where) {
    size_t total = pages_bytes_at(pool, where);
    for (size_t offset = 0; offset < total; offset += STRETCH_BYTES) {
        size_t length = MIN(total - offset, STRETCH_BYTES);
        pages_transfer(pool, where, (transfer){pool->stretch, offset, length});
        /* SHA-256 of a whole state would slow every start, and these bytes are not secret. */
        XXH128_hash_t hash = XXH3_128bits(pool->stretch, length);
        key = key_with(key, &hash, sizeof hash);
    }
    return key;
}

bool key_of_model(page_pool *pool, cache_key *out, bough_error *error) {
    const kv_cache_config *config = &pool->config;
    backend *device = config->device;
    int32_t page = pages_take(pool);
    const batch_row rows[] = {{0, 0, -1}, {config->vocabulary / 2, 0, 0, true}};
    const batch work = {rows, COUNT_OF(rows), &(batch_sequence){0, &page, 0, true}, 1};
    const float *logits = device->run(device, &work, error);
    if (logits) {
        cache_key key = key_with((cache_key){{config->fingerprint, LAYOUT_VERSION}}, device->device,
                                 strlen(device->device));
        if (config->tower_on_cpu) key = key_with(key, "tower", 5);
        key = key_with(key, &config->kv, sizeof config->kv);
        key = key_with(key, logits, (size_t)config->vocabulary * sizeof *logits);
        device->commit(device, &work, work.row_count - 1);
        key = key_with_place(key, pool, (place){PLACE_PAGE, page});
        *out = key_with_place(key, pool, (place){PLACE_STATE, 0});
    }
    pages_give(pool, page, true);
    return logits != NULL;
}

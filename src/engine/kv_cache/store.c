#include "engine/kv_cache/store.h"

bool cache_open(cache_store *cache, const kv_cache_config *config, int pages, int states,
                bough_error *error) {
    *cache = (cache_store){.ceiling = pages};
    cache->borrowers = NEW_ARRAY(uint64_t, (size_t)pages, error);
    return cache->borrowers && pages_open(&cache->pool, config, pages, states, error) &&
           radix_open(&cache->tree, &cache->pool, error);
}

static void close_disk(cache_store *cache) {
    if (!cache->disk) return;
    saver_close(&cache->disk->saving);
    loader_close(&cache->disk->loading);
    finder_close(&cache->disk->finding);
    files_close(&cache->disk->files);
    free(cache->disk);
    cache->disk = NULL;
}

void cache_open_disk(cache_store *cache, const char *folder, uint64_t bound, callback on_ready) {
    bough_error *why = &cache->why_no_disk;
    disk_tier *disk = cache->disk = NEW(disk_tier, why);
    if (!disk || !files_open(&disk->files, &cache->pool, folder, why) ||
        !key_of_model(&cache->pool, &cache->tree.root.key, why) ||
        !saver_open(&disk->saving, &cache->tree, &disk->files, bound, on_ready, why) ||
        !loader_open(&disk->loading, &disk->files, on_ready, why) ||
        !finder_open(&disk->finding, &disk->files, on_ready, why))
        close_disk(cache);
    else
        disk->bound = quota_limit(&disk->saving.quota);
}

void cache_close(cache_store *cache) {
    /* Every page must be free or owned by the tree. */
    INVARIANT(cache_available(cache) + cache->loan == cache->pool.count);
    close_disk(cache);
    radix_close(&cache->tree);
    pages_close(&cache->pool);
    free(cache->borrowers);
}

void cache_poll(cache_store *cache) {
    if (!cache->disk) return;
    finder_send(&cache->disk->finding);
    saver_poll(&cache->disk->saving);
}

int cache_available(const cache_store *cache) {
    return cache->pool.free_count + cache->tree.idle_pages - cache->loan;
}

static int pages_used(const cache_store *cache) {
    return cache->pool.count - cache->pool.free_count;
}

static void evict_down_to(cache_store *cache, int used) {
    for (radix_entry *oldest; pages_used(cache) > used && (oldest = radix_oldest(&cache->tree));) {
        if (cache->disk) saver_let_go(&cache->disk->saving, oldest);
        radix_remove(&cache->tree, oldest);
    }
}

bool cache_free_pages(cache_store *cache, int count) {
    if (count > cache_available(cache)) return false;
    evict_down_to(cache, cache->ceiling - count);
    return true;
}

void cache_drop_snapshot(cache_store *cache, radix_entry *snapshot) {
    if (cache->disk) saver_forget(&cache->disk->saving, snapshot);
    radix_remove(&cache->tree, snapshot);
}

static int max_pages(const cache_store *cache) {
    return cache->pool.count - (cache->recalled ? cache->loan : 0);
}

void cache_recall_loan(cache_store *cache) {
    if (cache->recalled) return;
    cache->recalled = true;
    cache->ceiling = MIN(cache->ceiling, max_pages(cache));
    evict_down_to(cache, cache->ceiling);
    pages_discard_free(&cache->pool);
}

void cache_fit_system(cache_store *cache, uint64_t free_memory, uint64_t spare) {
    page_pool *pool = &cache->pool;
    double slack = ((double)free_memory - (double)spare) / (double)pool->page_bytes;
    cache->ceiling = (int)MAX(MIN(pages_used(cache) + slack, max_pages(cache)), 0);
    if (slack >= 0) return;
    evict_down_to(cache, cache->ceiling);
    pages_discard_free(pool);
}

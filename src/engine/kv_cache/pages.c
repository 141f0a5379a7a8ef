#include "engine/kv_cache/pages.h"

enum {
    /* The most pages that a snapshot takes. Smaller pages would make its copies slow, and larger
     * ones would reserve more memory for a long context. */
    LONGEST_CHAIN = 1024,
    FILLER_UNIT = 4096,
};

int pages_needed(int positions) { return DIVIDE_UP(positions, PAGE_TOKENS); }

static uint64_t kv_size(const kv_cache_config *config) {
    return config->device->page_bytes + (config->draft_model ? config->draft_model->page_bytes : 0);
}

uint64_t pages_filler_size(const kv_cache_config *config) {
    uint64_t least = MAX(DIVIDE_UP(config->device->state_bytes, LONGEST_CHAIN), 1);
    return ROUND_UP(least - MIN(kv_size(config), least), FILLER_UNIT);
}

uint64_t pages_size(const kv_cache_config *config) {
    return kv_size(config) + pages_filler_size(config);
}

static size_t filler_bytes(const page_pool *pool) { return pool->page_bytes - pool->kv_bytes; }

/* Returns the drafter's back end if it holds a part of each page, and otherwise NULL. */
static backend *drafter_device(const kv_cache_config *config) {
    return config->draft_model && config->draft_model->page_bytes ? config->draft_model->device
                                                                  : NULL;
}

static bool reserve(const kv_cache_config *config, int pages, int states, bough_error *error) {
    return config->device->reserve(config->device, pages, states, error) &&
           (!config->draft_model ||
            config->draft_model->reserve(config->draft_model, pages, states, error));
}

bool pages_open(page_pool *pool, const kv_cache_config *config, int pages, int states,
                bough_error *error) {
    *pool = (page_pool){.config = *config,
                        .page_bytes = pages_size(config),
                        .state_bytes = config->device->state_bytes,
                        .kv_bytes = kv_size(config),
                        .count = pages,
                        .free_count = pages,
                        .returned = NO_PAGE};
    pool->links = NEW_ARRAY(int32_t, (size_t)pages, error);
    pool->dirty = NEW_ARRAY(bool, (size_t)pages, error);
    pool->free_states = NEW_ARRAY(int32_t, (size_t)states, error);
    pool->stretch_bytes = config->uses_gpu ? GPU_STRETCH_BYTES : STRETCH_BYTES;
    pool->stretch = NEW_ARRAY(uint8_t, pool->stretch_bytes, error);
    if (!pool->links || !pool->dirty || !pool->free_states || !pool->stretch) return false;
    for (int state = states - 1; state >= 0; state--) pages_give_state(pool, state);
    if (filler_bytes(pool) &&
        !region_open(&pool->fillers, (size_t)pages * filler_bytes(pool), false, error))
        return FAIL_IN(error, "the prefix cache");
    return reserve(config, pages, states, error);
}

void pages_close(page_pool *pool) {
    bough_error ignored; /* at worst the memory stays until the model closes */
    if (pool->config.device) reserve(&pool->config, 0, 0, &ignored);
    region_close(&pool->fillers);
    free(pool->links);
    free(pool->dirty);
    free(pool->free_states);
    free(pool->stretch);
    *pool = (page_pool){0};
}

bool pages_check_devices(const page_pool *pool, bough_error *error) {
    backend *beside = drafter_device(&pool->config);
    return backend_works(pool->config.device, error) && (!beside || backend_works(beside, error));
}

/* ---- Allocating and freeing ---- */

int32_t pages_take(page_pool *pool) {
    INVARIANT(pool->free_count > 0);
    pool->free_count--;
    int32_t page = pool->returned;
    if (page == NO_PAGE) return pool->untouched++;
    pool->returned = pool->links[page];
    return page;
}

void pages_give(page_pool *pool, int32_t page, bool dirty) {
    pool->dirty[page] = dirty;
    pool->links[page] = pool->returned;
    pool->returned = page;
    pool->free_count++;
}

void pages_discard_free(page_pool *pool) {
    backend *device = pool->config.device, *beside = drafter_device(&pool->config);
    size_t filler = filler_bytes(pool);
    for (int32_t page = pool->returned; page != NO_PAGE; page = pool->links[page]) {
        device->discard_page(device, page);
        if (beside) beside->discard_page(beside, page);
        if (filler) region_discard(&pool->fillers, (size_t)page * filler, filler);
    }
}

int pages_in_chain(const page_pool *pool) {
    return (int)DIVIDE_UP(pool->state_bytes, pool->page_bytes);
}

int32_t pages_take_chain(page_pool *pool) {
    int32_t first = NO_PAGE;
    for (int left = pages_in_chain(pool); left > 0; left--) {
        int32_t page = pages_take(pool);
        pool->links[page] = first;
        first = page;
    }
    return first;
}

void pages_give_chain(page_pool *pool, int32_t first) {
    while (first != NO_PAGE) {
        int32_t next = pool->links[first];
        pages_give(pool, first, true);
        first = next;
    }
}

int pages_take_state(page_pool *pool) {
    INVARIANT(pool->free_state_count > 0);
    return pool->free_states[--pool->free_state_count];
}

void pages_give_state(page_pool *pool, int state) {
    pool->free_states[pool->free_state_count++] = state;
}

/* ---- Transfers and zeroing ---- */

size_t pages_bytes_at(const page_pool *pool, place where) {
    return where.kind == PLACE_PAGE ? pool->kv_bytes : pool->state_bytes;
}

void pages_transfer(const page_pool *pool, place where, transfer move) {
    backend *device = pool->config.device, *beside = drafter_device(&pool->config);
    if (where.kind == PLACE_STATE) {
        device->transfer_state(device, where.index, &move);
        return;
    }
    size_t filler = filler_bytes(pool);
    for (int32_t page = where.index; move.left;) {
        device->transfer_page(device, page, &move);
        if (beside) beside->transfer_page(beside, page, &move);
        if (filler) transfer_part(&move, pool->fillers.data + (size_t)page * filler, filler);
        if (move.left) page = pool->links[page];
    }
}

void pages_zero(const page_pool *pool, place where, uint8_t *stretch, size_t stretch_bytes) {
    size_t total = pages_bytes_at(pool, where);
    memset(stretch, 0, MIN(total, stretch_bytes));
    for (size_t offset = 0; offset < total; offset += stretch_bytes)
        pages_transfer(pool, where,
                       (transfer){stretch, offset, MIN(total - offset, stretch_bytes), true});
}

/* Stale bytes could be read as NaN or infinity, or be saved to disk with another request's KV. */
void pages_clean(page_pool *pool, int32_t page) {
    if (pool->dirty[page])
        pages_zero(pool, (place){PLACE_PAGE, page}, pool->stretch, pool->stretch_bytes);
}

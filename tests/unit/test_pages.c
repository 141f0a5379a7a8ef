/* The page pool on a back end whose pages are too small for snapshots, or hold nothing at all. */
#include "../random.h"
#include "check.h"

#include "base/pool.h"
#include "engine/kv_cache/pages.h"

enum { PAGES = 600, STATE_BYTES = (1 << 20) + 13, SMALL_PAGE = 100, SNAPSHOTS = 2 };

static uint8_t kv[PAGES][SMALL_PAGE], held[STATE_BYTES], expected[STATE_BYTES];

static bool reserve(backend *self, int pages, int states, bough_error *error) {
    (void)self, (void)error;
    return pages <= PAGES && states <= 1;
}

static void transfer_page(backend *self, int page, transfer *move) {
    transfer_part(move, kv[page], self->page_bytes);
}

static void transfer_state(backend *self, int index, transfer *move) {
    assert_int_equal(index, 0);
    transfer_part(move, held, self->state_bytes);
}

static void discard_page(backend *self, int page) { memset(kv[page], 0, self->page_bytes); }

static void fill(uint8_t *bytes, uint64_t seed) {
    for (int i = 0; i < STATE_BYTES; i++) bytes[i] = (uint8_t)random_bits(&seed);
}

static void check_snapshots(uint64_t page_bytes, int threads) {
    bough_error error;
    pool *workers = pool_open(threads, &error);
    REQUIRE_OK(workers, error);
    backend device = {.threads = threads,
                      .workers = workers,
                      .page_bytes = page_bytes,
                      .state_bytes = STATE_BYTES,
                      .reserve = reserve,
                      .transfer_page = transfer_page,
                      .transfer_state = transfer_state,
                      .discard_page = discard_page};
    page_pool pages;
    REQUIRE_OK(pages_open(&pages, &(kv_cache_config){&device}, PAGES, 1, &error), error);
    const place running = {PLACE_STATE, 0};
    assert_int_equal(pages_bytes_at(&pages, (place){PLACE_PAGE}), page_bytes);
    place chains[SNAPSHOTS];
    for (int i = 0; i < SNAPSHOTS; i++) {
        int32_t between = pages_take(&pages);
        fill(held, (uint64_t)i);
        chains[i] = (place){PLACE_CHAIN, pages_take_chain(&pages)};
        pages_copy(&pages, chains[i], running);
        pages_give(&pages, between, true);
        pages_discard_free(&pages);
    }
    for (int i = 0; i < SNAPSHOTS; i++) {
        pages_copy(&pages, running, chains[i]);
        fill(expected, (uint64_t)i);
        assert_true(memcmp(held, expected, STATE_BYTES) == 0);
        pages_give_chain(&pages, chains[i].index);
    }
    assert_int_equal(pages.free_count, PAGES);
    pages_close(&pages);
    pool_close(workers);
}

TEST(snapshots_survive_in_pages_that_hold_no_kv) { check_snapshots(0, 1); }

TEST(a_snapshot_runs_through_each_pages_kv_and_filler) { check_snapshots(SMALL_PAGE, 1); }

TEST(threads_share_a_snapshots_copy) { check_snapshots(SMALL_PAGE, 3); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(snapshots_survive_in_pages_that_hold_no_kv),
        cmocka_unit_test(a_snapshot_runs_through_each_pages_kv_and_filler),
        cmocka_unit_test(threads_share_a_snapshots_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

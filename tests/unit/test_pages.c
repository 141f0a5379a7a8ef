#include "check.h"

#include "engine/pages.h"

static const uint64_t MIB = 1 << 20;
static int reserved;

static bool note_reserve(backend *self, int count, int states, bough_error *error) {
    (void)self, (void)states;
    reserved = count;
    return count != 13 || FAIL(error, BOUGH_NO_MEMORY, "no address space");
}

/* With 1,000 MiB free, KV may take 1,000 - 100 - 64 = 836 MiB: 83 pages, or 5,312 tokens. */
static backend device = {.page_bytes = 10 << 20, .reserve = note_reserve};
static const bough_model MODEL = {.info.context = 8000, .device = &device};

static void assert_opens(int context, int sequences, uint64_t mib, int chosen, int pages) {
    page_pool pool;
    bough_error error;
    REQUIRE_OK(pages_open(&pool, &MODEL, context, sequences, mib * MIB, &error), error);
    assert_int_equal(pool.context, chosen);
    assert_int_equal(pool.free_count, pages);
    assert_int_equal(reserved, pages);
    pages_close(&pool);
    assert_int_equal(reserved, 0);
}

static void assert_refused(int context, uint64_t mib, bough_status status, const char *words) {
    page_pool pool;
    bough_error error;
    assert_false(pages_open(&pool, &MODEL, context, 1, mib * MIB, &error));
    assert_error(&error, status, words);
}

TEST(states_take_from_the_budget_and_go_with_pages) {
    page_pool pool;
    bough_error error;
    device.state_bytes = 100 * MIB;
    REQUIRE_OK(pages_open(&pool, &MODEL, 0, 2, 1000 * MIB, &error), error);
    device.state_bytes = 0;
    assert_int_equal(pool.free_count, 63);
    int32_t pages[3];
    page_list lists[] = {{pages}, {pages + 1}, {pages + 2}};
    assert_true(pages_cover(&pool, &lists[0], 1) && pages_cover(&pool, &lists[1], 1));
    assert_int_equal(lists[0].state + lists[1].state, 0 + 1);
    pages_release(&pool, &lists[1]);
    assert_true(pages_cover(&pool, &lists[2], 1));
    assert_int_equal(lists[2].state, lists[1].state);
    pages_close(&pool);
}

/* The least useful context takes 320 of the 836 MiB. */
TEST(fewer_sequences_run_where_their_states_would_crowd_out_the_context) {
    assert_int_equal(pages_most_sequences(&MODEL, 0, 4, 50 * MIB), 4);
    device.state_bytes = 200 * MIB;
    assert_int_equal(pages_most_sequences(&MODEL, 0, 4, 100000 * MIB), 4);
    assert_int_equal(pages_most_sequences(&MODEL, 0, 4, 1000 * MIB), 2);
    assert_int_equal(pages_most_sequences(&MODEL, 640, 4, 1000 * MIB), 3);
    assert_int_equal(pages_most_sequences(&MODEL, 8000, 4, 1000 * MIB), 1);
    device.state_bytes = 0;
}

TEST(sizes_the_pool_by_context_and_memory) {
    assert_opens(0, 4, 100000, 8000, 500);
    assert_opens(0, 4, 1000, 5312, 83);
    assert_opens(65, 3, 1000, 65, 6);
    assert_opens(5312, 4, 1000, 5312, 83);
}

TEST(refuses_a_context_that_cannot_be_had) {
    assert_refused(8001, 100000, BOUGH_INVALID,
                   "8001 tokens is outside this model's range of 1 to 8000");
    assert_refused(-1, 100000, BOUGH_INVALID, "-1 tokens");
    assert_refused(
        5313, 1000, BOUGH_NO_MEMORY,
        "5313 tokens needs 840 MiB of memory, but only 836 MiB can be spared, enough for 5312");
    assert_refused(0, 50, BOUGH_NO_MEMORY, "only 0 MiB");
    assert_refused(13 * PAGE_TOKENS, 1000, BOUGH_NO_MEMORY, "no address space");
}

TEST(reuses_pages_before_touching_new_ones) {
    page_pool pool;
    bough_error error;
    REQUIRE_OK(pages_open(&pool, &MODEL, 3 * PAGE_TOKENS, 2, 1000 * MIB, &error), error);
    int32_t first_pages[6], second_pages[6];
    page_list first = {first_pages}, second = {second_pages};
    assert_true(pages_cover(&pool, &first, 2 * PAGE_TOKENS));
    assert_true(pages_cover(&pool, &second, 1));
    assert_true(pages_cover(&pool, &first, 2 * PAGE_TOKENS + 1));
    assert_memory_equal(first_pages, ((int32_t[]){0, 1, 3}), 3 * sizeof(int32_t));

    assert_false(pages_cover(&pool, &second, 3 * PAGE_TOKENS + 1));
    assert_int_equal(second.count, 1);
    pages_release(&pool, &first);
    assert_true(pages_cover(&pool, &second, 6 * PAGE_TOKENS));
    assert_memory_equal(second_pages, ((int32_t[]){2, 0, 1, 3, 4, 5}), sizeof second_pages);
    pages_close(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(states_take_from_the_budget_and_go_with_pages),
        cmocka_unit_test(fewer_sequences_run_where_their_states_would_crowd_out_the_context),
        cmocka_unit_test(sizes_the_pool_by_context_and_memory),
        cmocka_unit_test(refuses_a_context_that_cannot_be_had),
        cmocka_unit_test(reuses_pages_before_touching_new_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "check.h"

#include "engine/load/placement.h"
#include "engine/memory/memory_plan.h"

static const uint64_t MIB = 1 << 20;

/* Of 1,000 MiB free, 100 are headroom and 64 scratch. A request takes 1, and a page just over 10.
 */
static backend device = {.weight_bytes = 500 << 20, .page_bytes = 10 << 20};
static placement on_cpu;
static const bough_model MODEL = {
    .info.context = 8000, .placed = &on_cpu, .device = &device, .scratch_bytes = 64 << 20};

static memory_plan planned(bough_engine_options options, uint64_t free_mib) {
    memory_plan memory;
    bough_error error;
    REQUIRE_OK(memory_plan_make(&memory, &MODEL, &options, free_mib * MIB, &error), error);
    assert_true(memory_plan_total(&memory) <= (500 + free_mib * 9 / 10) * MIB);
    return memory;
}

static void assert_plan(memory_plan memory, int context, int parallel, int pages) {
    assert_int_equal(memory.context, context);
    assert_int_equal(memory.parallel, parallel);
    assert_int_equal(memory.pages, pages);
}

static void assert_refused(bough_engine_options options, uint64_t free_mib, bough_status status,
                           const char *words) {
    memory_plan memory;
    bough_error error;
    assert_false(memory_plan_make(&memory, &MODEL, &options, free_mib * MIB, &error));
    assert_error(&error, status, words);
}

TEST(the_context_is_the_largest_that_fits_and_the_cache_has_the_rest) {
    assert_plan(planned((bough_engine_options){0, 4}, 1000), 83 * 64, 4, 83);
    assert_plan(planned((bough_engine_options){65, 4}, 1000), 65, 4, 83);
    assert_plan(planned((bough_engine_options){0}, 10000), 8000, 16, 891);
}

TEST(max_memory_counts_the_weights_and_never_exceeds_what_is_free) {
    assert_plan(planned((bough_engine_options){0, 4, 1500 * MIB}, 10000), 83 * 64, 4, 83);
    assert_plan(planned((bough_engine_options){0, 4, 9000 * MIB}, 1000), 83 * 64, 4, 83);
    assert_refused((bough_engine_options){0, 1, 400 * MIB}, 10000, BOUGH_NO_MEMORY, "only 0 B");
}

/* The least useful context takes 320 of the 836 MiB. */
TEST(fewer_requests_run_where_their_states_would_crowd_out_the_context) {
    device.state_bytes = 199 * MIB;
    assert_int_equal(planned((bough_engine_options){0}, 100000).parallel, 16);
    assert_int_equal(planned((bough_engine_options){0}, 10000).parallel, 5);
    assert_int_equal(planned((bough_engine_options){0}, 3000).parallel, 4);
    assert_plan(planned((bough_engine_options){0}, 1000), 43 * 64, 2, 43);
    assert_int_equal(planned((bough_engine_options){640}, 1000).parallel, 3);
    assert_int_equal(planned((bough_engine_options){4000}, 1000).parallel, 1);
    device.state_bytes = 0;
}

TEST(pages_with_no_kv_leave_room_for_a_long_context_and_for_snapshots) {
    const backend usual = device;
    device.page_bytes = 0;
    device.state_bytes = 100 * MIB;
    memory_plan memory = planned((bough_engine_options){0, 4}, 1000);
    assert_int_equal(memory.context, 8000);
    assert_in_range(memory.pool, 4 * device.state_bytes, 5 * device.state_bytes);
    assert_true(planned((bough_engine_options){0, 4}, 100000).pool > 60 * device.state_bytes);
    device = usual;
}

TEST(what_cannot_be_had_is_refused) {
    assert_refused((bough_engine_options){8001}, 100000, BOUGH_INVALID,
                   "8001 tokens is outside this model's range of 1 to 8000");
    assert_refused((bough_engine_options){-1}, 100000, BOUGH_INVALID, "-1 tokens");
    assert_refused((bough_engine_options){0, 257}, 100000, BOUGH_INVALID, "from 1 to 256, not 257");
    assert_refused(
        (bough_engine_options){5313, 1}, 1000, BOUGH_NO_MEMORY,
        "5313 tokens needs 881 MB of memory, but only 876 MB can be spared, enough for 5312");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_context_is_the_largest_that_fits_and_the_cache_has_the_rest),
        cmocka_unit_test(max_memory_counts_the_weights_and_never_exceeds_what_is_free),
        cmocka_unit_test(fewer_requests_run_where_their_states_would_crowd_out_the_context),
        cmocka_unit_test(pages_with_no_kv_leave_room_for_a_long_context_and_for_snapshots),
        cmocka_unit_test(what_cannot_be_had_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

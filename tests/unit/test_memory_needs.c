/* What the CPU back end says that it needs, against what it then maps and holds. */
#include "check.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/executor.h"
#include "backends/device.h"
#include "models/model.h"
#include "models/registry.h"

/* A region maps a fixed margin beyond the bytes that it was asked for. */
static size_t bytes_of(const region *memory) {
    region empty;
    bough_error error;
    REQUIRE_OK(region_open(&empty, 0, false, &error), error);
    size_t bytes = memory->mapped - empty.mapped;
    region_close(&empty);
    return bytes;
}

/* A transfer that skips everything counts the bytes that it is offered. */
static size_t bytes_in_state(backend *device) {
    transfer move = {.skip = SIZE_MAX};
    device->transfer_state(device, 0, &move);
    return SIZE_MAX - move.skip;
}

static memory_needs check_needs(backend *device, const plan *steps) {
    enum { PAGES = 3 };
    const executor *cpu = (executor *)device;
    const memory_needs needs = device_needs(&ANY_CPU, steps);
    bough_error error;
    REQUIRE_OK(device->reserve(device, PAGES, 1, &error), error);
    assert_int_equal(needs.weights, bytes_of(&cpu->weights.memory));
    assert_int_equal(needs.page * PAGES, bytes_of(&cpu->kv.pages));
    assert_int_equal(needs.state, bytes_in_state(device));
    assert_int_equal(needs.host, 0);
    return needs;
}

static checkpoint *open_plan(const char *path, plan *steps) {
    bough_error error;
    checkpoint *files = checkpoint_open(&FAMILIES, path, NULL, &error);
    REQUIRE_OK(files && model_build_plan(files, steps, &error), error);
    return files;
}

static backend *open_cpu(const plan *steps) {
    bough_error error;
    backend *device = cpu_open(steps, NULL, 1, &error);
    REQUIRE_OK(device, error);
    return device;
}

TEST(the_cpu_takes_what_it_states_for_each_kind_of_layer) {
    const struct {
        const char *path;
        kv_types kv;
        bool has_state;
    } cases[] = {
        {TEST_DATA "/families/nanbeige", {KV_F16, KV_F16}, false},
        {TEST_DATA "/families/muse", {KV_Q8, KV_Q8}, true},      /* sliding windows */
        {TEST_DATA "/families/qwen35moe", {KV_Q8, KV_Q4}, true}, /* DeltaNet and MoE */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plan steps;
        checkpoint *files = open_plan(cases[i].path, &steps);
        steps.kv = cases[i].kv;
        backend *device = open_cpu(&steps);
        const memory_needs needs = check_needs(device, &steps);
        assert_true(needs.weights > 0 && needs.page > 0);
        assert_int_equal(needs.state > 0, cases[i].has_state);
        device->close(device);
        model_free_plan(&steps);
        checkpoint_close(files);
    }
}

TEST(a_drafter_is_not_charged_for_the_weights_that_it_borrows) {
    const char *path = TEST_DATA "/drafters/mtp";
    plan steps, draft_steps;
    draft_heads heads;
    bough_error error;
    checkpoint *files = open_plan(path, &steps),
               *head = checkpoint_open_mtp(&FAMILIES, path, &error);
    REQUIRE_OK(head && model_build_drafter(files, &steps, head, &draft_steps, &heads, &error),
               error);
    bool borrows = false;
    for (size_t i = 0; i < draft_steps.weight_count; i++)
        borrows |= draft_steps.weights[i].borrowed != 0;
    assert_true(borrows);
    backend *device = open_cpu(&steps), *beside = device->open_beside(device, &draft_steps, &error);
    REQUIRE_OK(beside, error);
    check_needs(beside, &draft_steps);
    beside->close(beside);
    device->close(device);
    model_free_plan(&draft_steps);
    model_free_plan(&steps);
    checkpoint_close(head);
    checkpoint_close(files);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_takes_what_it_states_for_each_kind_of_layer),
        cmocka_unit_test(a_drafter_is_not_charged_for_the_weights_that_it_borrows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

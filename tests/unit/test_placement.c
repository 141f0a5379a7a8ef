/* Placement and the memory plan, for a model that exists only as sizes and GPUs that do not exist.
 * The sizes are so large that no back end's scratch changes a decision. */
#include "check.h"

#include "engine/load/placement.h"
#include "engine/memory/memory_plan.h"

#include <stdio.h>

#define GIB (UINT64_C(1) << 30)

/* The table, the head and each layer weigh 16 GiB. A layer's KV takes 4 GiB for 16,384 tokens. */
enum { LAYERS = 10, WIDTH = 65536, TRAINED = 1 << 17, KV_HEADS = 128, HEAD_SIZE = 512 };

static const tensor MATRIX = {"matrix", TYPE_F32, WIDTH, WIDTH};
static step steps[2 * LAYERS + 3];
static plan_weight weights[LAYERS + 2];
static placement placed;
static bough_model model;
static placement_job job;

static step product_step(weight_id matrix, buffer_id out) {
    return (step){STEP_PROJECT, .project = {BUFFER_RESIDUAL, 0, 1, {{matrix, .out = out}}}};
}

static void build_model(bool tied) {
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(weights); i++) weights[i] = (plan_weight){&MATRIX, TYPE_F32, 1};
    steps[count++] = (step){STEP_EMBED, .embed = {1}};
    for (int layer = 0; layer < LAYERS; layer++) {
        steps[count] = product_step(2 + layer, BUFFER_QUERY);
        steps[count++].layer = layer;
        steps[count++] = (step){STEP_ATTEND, .attend = {.kv_layer = layer}, .layer = layer};
    }
    steps[count++] = (step){STEP_SELECT};
    steps[count++] = product_step(tied ? 1 : LAYERS + 2, BUFFER_LOGITS);
    model = (bough_model){.info.context = TRAINED, .placed = &placed};
    model.steps =
        (plan){steps,
               weights,
               count,
               LAYERS + 2 - tied,
               {[BUFFER_RESIDUAL] = WIDTH, [BUFFER_QUERY] = WIDTH, [BUFFER_LOGITS] = WIDTH},
               .groups = {{LAYERS, KV_HEADS, KV_HEADS, HEAD_SIZE, HEAD_SIZE}},
               .group_count = 1};
    model.scratch_bytes = budget_scratch(&model.steps);
    job = (placement_job){&model.steps, TRAINED, .free_memory = 1000 * GIB};
}

static uint64_t free_gib[2];
static bool unified;

static void list_gpus(device_list *out, bough_error *why_none) {
    (void)why_none;
    for (out->count = 0; out->count < 2 && free_gib[out->count]; out->count++) {
        uint64_t bytes = free_gib[out->count] * GIB;
        device_info *device = &out->items[out->count];
        *device = (device_info){.index = out->count,
                                .gpu = {"Card", "", "", GPU_DISCRETE, unified, bytes, bytes}};
        snprintf(device->id, sizeof device->id, "vulkan:%d", out->count);
    }
}

static void start(uint64_t first_gib, uint64_t second_gib) {
    build_model(false);
    free_gib[0] = first_gib;
    free_gib[1] = second_gib;
    unified = false;
}

static bool place(const char *device, const char *gpu_layers, bough_error *error) {
    return device_choose(&(device_wish){device, gpu_layers, list_gpus}, &placed.choice, error) &&
           placement_make(&placed, &job, error);
}

/* Each share is written as its device's number or "c", and its layers. */
static void assert_placed(const char *device, const char *gpu_layers, const char *expected) {
    bough_error error;
    REQUIRE_OK(place(device, gpu_layers, &error), error);
    buffer found = {0};
    int end = LAYERS + 1;
    for (int i = 0; i < placed.share_count; i++) {
        const split_share *share = &placed.shares[i];
        assert_int_equal(share->sections.end, end);
        end = share->sections.first;
        buffer_format(&found, "%s%c=%d", i ? " " : "",
                      device_is_gpu(share->device) ? '0' + share->device->index : 'c',
                      split_layers(share->sections));
    }
    assert_int_equal(end, 0);
    assert_string_equal(buffer_view(&found).data, expected);
    buffer_free(&found);
}

static void assert_refused(const char *device, const char *gpu_layers, const char *words) {
    bough_error error;
    assert_false(place(device, gpu_layers, &error));
    assert_error(&error, BOUGH_NO_MEMORY, words);
}

/* At 16,384 tokens a layer takes 16 + 4 / 0.9 = 20.4 GiB, so the whole model takes 236.4. */
TEST(one_gpu_that_has_room_takes_everything) {
    start(245, 245);
    assert_placed("auto", NULL, "0=10");
    assert_placed("vulkan:1,vulkan:0,cpu", NULL, "1=10");
}

TEST(what_does_not_fit_goes_to_the_next_gpu_and_then_the_cpu) {
    start(130, 0);
    assert_placed("auto", NULL, "0=5 c=5");
    start(130, 70);
    assert_placed("auto", NULL, "0=5 1=3 c=2");
    start(30, 0);
    assert_placed("auto", NULL, "c=10");
}

TEST(the_table_is_the_first_to_leave_unless_it_is_also_the_head) {
    start(230, 0);
    assert_placed("auto", NULL, "0=10 c=0");
    build_model(true);
    assert_placed("auto", NULL, "0=10");
    assert_placed("vulkan:0=1,cpu=0", NULL, "0=10");
}

TEST(gpus_that_suffice_share_the_layers_for_the_most_context) {
    start(200, 200);
    assert_placed("auto", NULL, "0=5 1=5");
    job.asked.context = 16384;
    assert_placed("auto", NULL, "0=8 1=2");
}

static memory_needs large_drafter(const device_info *device, const plan *draft_steps) {
    (void)device, (void)draft_steps;
    return (memory_needs){.weights = 20 * GIB};
}

TEST(a_context_or_a_drafter_moves_layers) {
    start(130, 0);
    job.asked.context = 65536; /* 33.8 GiB a layer */
    assert_placed("auto", NULL, "0=3 c=7");
    job.asked.context = 2048; /* 16.6 */
    assert_placed("auto", NULL, "0=6 c=4");
    job.draft_needs = large_drafter;
    assert_placed("auto", NULL, "0=5 c=5");
    job.encoder_bytes = 15 * GIB;
    assert_placed("auto", NULL, "0=4 c=6");
}

TEST(the_context_shrinks_where_all_memory_together_is_short) {
    start(130, 0);
    job.free_memory = 92 * GIB;
    assert_placed("auto", NULL, "0=6 c=4");
    assert_in_range(placed.context, 2048, 16383);
    job.free_memory = 70 * GIB;
    assert_refused("auto", NULL, "in the host's memory, beside what GPUs hold: the model needs");
}

TEST(a_number_of_layers_or_proportions_are_obeyed) {
    start(500, 500);
    assert_placed("auto", "3", "0=3 c=7");
    assert_placed("vulkan:1", "99", "1=10");
    assert_placed("vulkan:0=1,vulkan:1=3", "8", "0=2 1=6 c=2");
    assert_placed("vulkan:0=5,vulkan:1=3,cpu=2", NULL, "0=5 1=3 c=2");
    assert_placed("vulkan:0=1,vulkan:1=0", NULL, "0=10");
    assert_placed("vulkan:0=1,cpu=0", NULL, "0=10 c=0");
    assert_placed("cpu=1,vulkan:0=1000", NULL, "0=10");
    start(130, 130);
    assert_placed("auto", "8", "0=4 1=4 c=2");
}

TEST(a_gpu_that_is_given_too_much_is_named) {
    start(130, 0);
    assert_refused("vulkan:0", NULL, "vulkan:0 (Card) cannot hold its layers");
    assert_refused("auto", "all", "but only 140 GB is free");
    assert_refused("vulkan:0=1,vulkan:0=1", NULL, "cannot hold its layers");
    job.asked.max_memory = 150 * GIB;
    assert_refused("auto", NULL, "but only 161 GB is allowed");
}

TEST(unified_memory_is_counted_once) {
    start(245, 0);
    unified = true;
    job.free_memory = 245 * GIB;
    assert_placed("auto", NULL, "0=10");
    job.free_memory = 150 * GIB;
    assert_refused("auto", NULL, "host's memory");
    unified = false;
    assert_placed("auto", NULL, "0=10");
}

static memory_plan planned(bough_engine_options options, uint64_t host_gib) {
    static backend device = {.weight_bytes = 192 * GIB, .page_bytes = LAYERS << 24};
    model.device = &device;
    memory_plan memory;
    bough_error error;
    REQUIRE_OK(memory_plan_make(&memory, &model, &options, host_gib * GIB, &error), error);
    return memory;
}

/* The GPU has 34 GiB beside its weights, of which 30.6 less scratch hold 20 GiB for each 16,384
 * tokens. So does the host. */
TEST(the_tightest_memory_bounds_the_context) {
    start(130, 0);
    assert_placed("auto", NULL, "0=5 c=5");
    assert_in_range(planned((bough_engine_options){0}, 1000).context, 22000, 25067);
    assert_in_range(planned((bough_engine_options){0}, 20).context, 13000, 14745);
    assert_in_range(planned((bough_engine_options){.max_memory = 212 * GIB}, 1000).context, 6500,
                    7372);
    memory_plan memory;
    bough_error error;
    assert_false(
        memory_plan_make(&memory, &model, &(bough_engine_options){32768}, 1000 * GIB, &error));
    assert_error(&error, BOUGH_NO_MEMORY, "32768 tokens needs 42.9 GB of vulkan:0");
}

TEST(kv_on_a_card_takes_none_of_the_hosts_memory) {
    start(245, 0);
    assert_placed("auto", NULL, "0=10");
    memory_plan memory = planned((bough_engine_options){0}, 4);
    assert_in_range(memory.context, 17000, 19538);
    assert_int_equal(memory.spare, 0);
    unified = true;
    assert_placed("auto", NULL, "0=10");
    assert_in_range(planned((bough_engine_options){0}, 4).context, 64, 1474);
}

TEST(a_tower_that_does_not_fit_the_gpu_runs_on_the_cpu) {
    static loaded_tower vision_tower;
    start(130, 0);
    assert_placed("auto", NULL, "0=5 c=5");
    model.tower = &vision_tower;
    vision_tower.bytes = 5 * GIB;
    memory_plan memory = planned((bough_engine_options){0}, 1000);
    assert_true(memory.has_vision && !memory.tower_on_cpu && !memory.loan);
    assert_in_range(memory.context, 18000, 20971);
    vision_tower.bytes = 15 * GIB;
    memory = planned((bough_engine_options){0}, 1000);
    assert_true(memory.has_vision && memory.tower_on_cpu);
    assert_in_range(memory.context, 22000, 25067);
    assert_false(planned((bough_engine_options){0}, 30).has_vision);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_gpu_that_has_room_takes_everything),
        cmocka_unit_test(what_does_not_fit_goes_to_the_next_gpu_and_then_the_cpu),
        cmocka_unit_test(the_table_is_the_first_to_leave_unless_it_is_also_the_head),
        cmocka_unit_test(gpus_that_suffice_share_the_layers_for_the_most_context),
        cmocka_unit_test(a_context_or_a_drafter_moves_layers),
        cmocka_unit_test(the_context_shrinks_where_all_memory_together_is_short),
        cmocka_unit_test(a_number_of_layers_or_proportions_are_obeyed),
        cmocka_unit_test(a_gpu_that_is_given_too_much_is_named),
        cmocka_unit_test(unified_memory_is_counted_once),
        cmocka_unit_test(the_tightest_memory_bounds_the_context),
        cmocka_unit_test(kv_on_a_card_takes_none_of_the_hosts_memory),
        cmocka_unit_test(a_tower_that_does_not_fit_the_gpu_runs_on_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

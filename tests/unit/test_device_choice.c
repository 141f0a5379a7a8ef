#include "check.h"

#include "backends/choice.h"
#include "base/buffer.h"

#include <stdio.h>

#define GB UINT64_C(1000000000)

static const gpu_info CARD = {"Card", "maker 1", "", GPU_DISCRETE, false, 12 * GB, 11 * GB};
static const gpu_info BIG = {"Big", "maker 1", "", GPU_DISCRETE, false, 24 * GB, 20 * GB};
static const gpu_info BIG_AGAIN = {"Big", "open 2", "", GPU_DISCRETE, false, 24 * GB, 20 * GB};
static const gpu_info BUILT_IN = {"APU", "maker 1", "", GPU_INTEGRATED, true, 64 * GB, 40 * GB};
static const gpu_info SOFTWARE = {"llvmpipe", "Mesa", "", GPU_SOFTWARE, true, 99 * GB, 99 * GB};
static const gpu_info OLD = {"Old", "maker 0", "it lacks Vulkan 1.2", GPU_DISCRETE};

static const gpu_info *const *machine;
static int listings;
#define MACHINE(...)                                                                               \
    machine = (const gpu_info *const[]) { __VA_ARGS__, NULL }

static void list_gpus(device_list *out, bough_error *why_none) {
    listings++;
    error_set(why_none, BOUGH_NOT_FOUND, "there is no loader");
    for (out->count = 0; machine[out->count]; out->count++) {
        device_info *device = &out->items[out->count];
        *device = (device_info){.index = out->count, .gpu = *machine[out->count]};
        snprintf(device->id, sizeof device->id, "vulkan:%d", out->count);
    }
}

static device_choice choice;

/* `expected` lists the chosen devices, with "cpu" for the default kernels. */
static void assert_chosen(const char *device, const char *gpu_layers, const char *expected) {
    bough_error error;
    device_info cpu;
    REQUIRE_OK(device_cpu(NULL, &cpu, &error), error);
    REQUIRE_OK(device_choose(&(device_wish){device, gpu_layers, list_gpus}, &choice, &error),
               error);
    buffer found = {0};
    for (int i = 0; i < choice.count; i++)
        buffer_format(&found, "%s%s", i ? " " : "",
                      strcmp(choice.items[i].id, cpu.id) == 0 ? "cpu" : choice.items[i].id);
    assert_string_equal(buffer_view(&found).data, expected);
    buffer_free(&found);
}

static void assert_refused(const char *device, const char *gpu_layers, bough_status status,
                           const char *words) {
    bough_error error;
    assert_false(device_choose(&(device_wish){device, gpu_layers, list_gpus}, &choice, &error));
    assert_error(&error, status, words);
}

TEST(auto_says_why_it_has_no_gpu) {
    MACHINE(NULL);
    assert_chosen(NULL, NULL, "cpu");
    assert_error(&choice.note, BOUGH_NOT_FOUND, "no GPU: there is no loader");
    MACHINE(&SOFTWARE);
    assert_chosen("auto", "all", "cpu");
    assert_error(&choice.note, BOUGH_NOT_FOUND, "vulkan:0 (llvmpipe) is software");
    assert_int_equal(choice.gpu_layers, LAYERS_THAT_FIT);
    MACHINE(&SOFTWARE, &OLD);
    assert_chosen("auto", NULL, "cpu");
    assert_error(&choice.note, BOUGH_UNSUPPORTED, "not using vulkan:1 (Old): it lacks Vulkan 1.2");
}

TEST(auto_ranks_cards_by_memory_and_before_an_integrated_gpu) {
    MACHINE(&SOFTWARE, &BUILT_IN, &CARD, &BIG, &CARD);
    assert_chosen("auto", NULL, "vulkan:3 vulkan:2 vulkan:4 cpu");
    assert_int_equal(choice.note.status, BOUGH_OK);
    MACHINE(&SOFTWARE, &BUILT_IN);
    assert_chosen("auto", NULL, "vulkan:1 cpu");
}

TEST(auto_takes_a_card_with_two_drivers_once) {
    MACHINE(&BIG, &BIG_AGAIN);
    assert_chosen("auto", NULL, "vulkan:0 cpu");
}

TEST(giving_up_the_last_gpu_drops_its_number_of_layers) {
    MACHINE(&CARD);
    assert_chosen("auto", "20", "vulkan:0 cpu");
    assert_int_equal(choice.gpu_layers, 20);
    device_give_up(&choice, 0, &(bough_error){BOUGH_IO, "it is broken"});
    assert_int_equal(choice.count, 1);
    assert_int_equal(choice.gpu_layers, LAYERS_THAT_FIT);
    assert_error(&choice.note, BOUGH_UNSUPPORTED, "not using vulkan:0 (Card): it is broken");
}

TEST(the_cpu_alone_never_touches_vulkan) {
    MACHINE(&CARD);
    listings = 0;
    assert_chosen("cpu", "99", "cpu");
    assert_chosen("auto", "0", "cpu");
    assert_chosen("cpu=1,cpu=2", NULL, "cpu cpu");
    assert_int_equal(listings, 0);
}

TEST(a_list_may_name_any_usable_device) {
    MACHINE(&SOFTWARE, &CARD);
    assert_chosen("vulkan:0", NULL, "vulkan:0");
    assert_false(choice.automatic);
    assert_chosen("vulkan:1,cpu,vulkan:0", NULL, "vulkan:1 vulkan:0 cpu");
    assert_chosen("vulkan:1", "7", "vulkan:1 cpu");
    assert_chosen("vulkan:1=1", "0", "cpu");
    assert_chosen("cpu=0.25,vulkan:1=12.5", NULL, "cpu vulkan:1");
    assert_float_equal(choice.proportions[0], 0.25, 1e-6);
    assert_float_equal(choice.proportions[1], 12.5, 1e-6);
}

TEST(a_bad_list_is_refused_with_its_cause) {
    MACHINE(&CARD, &OLD);
    const char *unknown[] = {"",          "gpu",  "vulkan",   "vulkan:",           "vulkan:-1",
                             "vulkan:0x", "cpu,", "auto,cpu", "vulkan:99999999999"};
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        assert_refused(unknown[i], NULL, BOUGH_INVALID, "unknown device");
    assert_refused("vulkan:2", NULL, BOUGH_NOT_FOUND, "no vulkan:2: the last is vulkan:1 (Old)");
    assert_refused("vulkan:1", NULL, BOUGH_UNSUPPORTED, "vulkan:1 (Old): it lacks Vulkan 1.2");
    assert_refused("vulkan:0=1,cpu", NULL, BOUGH_INVALID, "every device a proportion");
    assert_refused("vulkan:0=0,cpu=0", NULL, BOUGH_INVALID, "all 0");
    const char *no_numbers[] = {"cpu=", "cpu=-1", "cpu=nan", "cpu=1e9", "cpu=1.2.3", "cpu=."};
    for (size_t i = 0; i < COUNT_OF(no_numbers); i++)
        assert_refused(no_numbers[i], NULL, BOUGH_INVALID, "must be a number");
    assert_refused("vulkan:0=1,cpu=1", "3", BOUGH_INVALID, "not both");
    assert_refused("auto", "some", BOUGH_INVALID, "auto, all or a whole number, not 'some'");
    assert_refused("cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu,cpu", NULL,
                   BOUGH_INVALID, "at most 16 devices");
    MACHINE(NULL);
    assert_refused("vulkan:0", NULL, BOUGH_NOT_FOUND, "no vulkan:0: there is no loader");
}

static void assert_memory(const char *device, uint64_t on_gpus, uint64_t in_all) {
    bough_error error;
    REQUIRE_OK(device_choose(&(device_wish){device, NULL, list_gpus}, &choice, &error), error);
    device_memory found = device_memory_of(&choice, 30 * GB);
    assert_int_equal(found.on_gpus, on_gpus);
    assert_int_equal(found.in_all, in_all);
}

TEST(each_memory_is_counted_once) {
    MACHINE(&CARD, &BUILT_IN);
    uint64_t card = 11 * GB - GPU_MARGIN_BYTES;
    assert_memory("cpu", 0, 30 * GB);
    assert_memory("auto", card, card + 30 * GB);
    assert_memory("vulkan:0,vulkan:0", card, card);
    assert_memory("vulkan:1,cpu", 30 * GB, 30 * GB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(auto_says_why_it_has_no_gpu),
        cmocka_unit_test(auto_ranks_cards_by_memory_and_before_an_integrated_gpu),
        cmocka_unit_test(auto_takes_a_card_with_two_drivers_once),
        cmocka_unit_test(giving_up_the_last_gpu_drops_its_number_of_layers),
        cmocka_unit_test(the_cpu_alone_never_touches_vulkan),
        cmocka_unit_test(a_list_may_name_any_usable_device),
        cmocka_unit_test(a_bad_list_is_refused_with_its_cause),
        cmocka_unit_test(each_memory_is_counted_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* vulkan_memory: pages on device 0. They take memory as they are used and give it back when they
 * are discarded, and other threads can carry some while passes use others. Prints the bytes that
 * the device held when fresh, full and emptied, as the shim's log (SHIM_LOG) last had them. */
#include "../made_plan.h"
#include "../random.h"

#include "backends/vulkan/vulkan.h"

#include <pthread.h>

enum { PAGES = 100, THREADS = 2, PASSES = 20 };

static backend *device;

static void print_memory(void) {
    char line[64], last[64] = "memory 0\n";
    FILE *log = fopen(getenv("SHIM_LOG"), "r");
    while (log && fgets(line, sizeof line, log))
        if (strncmp(line, "memory", strlen("memory")) == 0) memcpy(last, line, sizeof last);
    if (log) fclose(log);
    fputs(last, stdout);
}

/* In two stretches, the first of an odd length. */
static void move_bytes(int page, uint8_t *bytes, bool to_device) {
    size_t first = 1001;
    device->transfer_page(device, page, &(transfer){bytes, 0, first, to_device});
    device->transfer_page(device, page,
                          &(transfer){bytes + first, first, device->page_bytes - first, to_device});
}

static void check_page(int page, const uint8_t *expected, uint8_t *found) {
    move_bytes(page, found, false);
    need(memcmp(found, expected, device->page_bytes) == 0 ||
         FAIL(&failure, BOUGH_INVALID, "page %d has other bytes", page));
}

/* Each thread has every other page, but for the first. */
static void *fill_pages(void *context) {
    int first = *(const int *)context;
    uint8_t *bytes = allocate(2, device->page_bytes), *found = bytes + device->page_bytes;
    for (int page = first; page < PAGES; page += THREADS) check_page(page, bytes, found);
    for (int turn = 0; turn < 2; turn++)
        for (int page = first; page < PAGES; page += THREADS) {
            uint64_t seed = (uint64_t)page;
            for (size_t i = 0; i < device->page_bytes; i += 499)
                bytes[i] = (uint8_t)random_bits(&seed);
            if (turn == 0)
                move_bytes(page, bytes, true);
            else
                check_page(page, bytes, found);
        }
    free(bytes);
    return NULL;
}

static void run_passes(void) {
    for (int length = 0; length < PASSES; length++) {
        const batch work = {&(batch_row){.parent = -1}, 1,
                            &(batch_sequence){length, &(int32_t){0}, .settled = true}, 1};
        need(device->run(device, &work, &failure));
    }
}

int main(void) {
    static made_plan made;
    made.model =
        (plan){made.steps, made.weights, .groups = {{128, 1, 1, 32, 32}}, .group_count = 1};
    made.model.widths[BUFFER_KEY] = made.model.widths[BUFFER_VALUE] = 32;
    add_step(&made, (step){STEP_STORE});
    device = vulkan_open(&made.model, &(vulkan_options){0}, &failure);
    need(device);
    need(!device->reserve(device, INT32_MAX, 0, &failure) ||
         FAIL(&failure, BOUGH_INVALID, "petabytes were reserved"));
    puts(failure.message);
    need(device->reserve(device, PAGES, 0, &failure));
    print_memory();

    pthread_t threads[THREADS];
    int firsts[THREADS] = {1, 2};
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, fill_pages, &firsts[i]);
    run_passes();
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    print_memory();
    for (int page = 0; page < PAGES; page++) device->discard_page(device, page);
    print_memory();
    run_passes();
    device->close(device);
    return EXIT_SUCCESS;
}

/* Edits to a quantised copy. It can still be listed, and gives the same rows as its model. */
#include "base/file.h"
#include "checkpoint/quant_cache/folder.h"
#include "checkpoint/quant_cache/quant_cache.h"
#include "harness.h"
#include "models/registry.h"

#define MODEL TEST_DATA "/tiny/qwen3"

static checkpoint *files;
static quant_cache_place place;
static buffer contents;
static uint64_t true_sum;

static uint64_t sum_rows(const quant_cache *copy) {
    static char rows[1 << 18];
    uint64_t sum = 0;
    bough_error error;
    for (size_t i = 0; i < checkpoint_tensor_count(files); i++) {
        const tensor *each = checkpoint_tensor(files, i);
        size_t bytes = (size_t)each->rows * type_bytes(each->type, (size_t)each->columns);
        INVARIANT(bytes <= sizeof rows);
        require(
            tensor_read(copy ? quant_cache_tensor(copy, each) : each, 0, each->rows, rows, &error),
            &error);
        sum = sum * 31 + seed_of((slice){rows, bytes});
    }
    return sum;
}

static quant_cache_outcome load(void) {
    bough_error error;
    quant_cache *copy = quant_cache_open(files, MODEL, ".", (scan_settings){.threads = 1}, &error);
    require(copy, &error);
    INVARIANT(sum_rows(copy) == true_sum);
    return quant_cache_close(copy, &error);
}

static void start(void) {
    bough_error error;
    files = checkpoint_open(&FAMILIES, MODEL, "q8_0", &error);
    require(files && quant_cache_locate(&place, ".", MODEL, "q8_0", &error), &error);
    true_sum = sum_rows(NULL);
    INVARIANT(load() == QUANT_CACHE_WRITTEN);
    require(file_read_all(place.path, SIZE_MAX, &contents, &error), &error);
}

static void run(slice input) {
    write_file(place.path, buffer_view(&contents), 0);
    damage_file(place.path, input);
    bough_error error;
    quant_cache_entries entries;
    require(quant_cache_list(".", &entries, &error), &error);
    for (size_t i = 0; i < entries.count; i++)
        INVARIANT(strlen(entries.items[i].header.source) < PATH_BYTES);
    quant_cache_entries_free(&entries);
    INVARIANT(load() != QUANT_CACHE_WITHOUT);
    INVARIANT(load() == QUANT_CACHE_READ);
}

const fuzz_target TARGET = {start, run};

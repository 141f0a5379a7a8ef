/* Edits to the prefix cache's files: a part for each. The reply must not change by a bit. */
#include "base/file.h"
#include "base/folder.h"
#include "harness.h"
#include "models.h"

#include <stdlib.h>

enum { PROMPT_TOKENS = 140, MAX_FILES = 10, MEMORY = 96 << 20 };

static bough_model *model;
static uint64_t cold_reply;
static path_list names;
static buffer contents[MAX_FILES];

static uint64_t ask(void) {
    bough_token prompt[PROMPT_TOKENS];
    for (int i = 0; i < PROMPT_TOKENS; i++) prompt[i] = 10 + i;
    bough_error error;
    bough_engine_options options = {.parallel = 1, .max_memory = MEMORY, .cache_folder = "."};
    bough_engine *engine = bough_engine_start(model, &options, &error);
    require(engine, &error);
    uint64_t sum = reply_sum(engine, prompt, PROMPT_TOKENS);
    bough_engine_stop(engine);
    return sum;
}

static int by_name(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }

/* The model has recurrent layers, so there are snapshots as well as pages. */
static void start(void) {
    bough_error error;
    model = bough_model_open(
        &(bough_model_options){.path = TEST_DATA "/families/qwen35-text.gguf", .threads = 1},
        &error);
    require(model, &error);
    cold_reply = ask();
    require(folder_files(".", &names, &error), &error);
    INVARIANT(cold_reply && names.count >= 3 && names.count <= MAX_FILES);
    qsort(names.items, names.count, sizeof *names.items, by_name);
    for (size_t i = 0; i < names.count; i++)
        require(file_read_all(names.items[i], SIZE_MAX, &contents[i], &error), &error);
}

/* A part's first byte may also put another's file in its place. */
static void run(slice input) {
    for (size_t i = 0; i < names.count; i++) {
        slice edits = next_part(&input);
        uint8_t other = next_byte(&edits);
        if (!contents[i].length) continue; /* the file whose name states the folder's bound */
        size_t source = other < 224 ? i : other % names.count;
        write_file(names.items[i], buffer_view(&contents[source]), 0);
        if (contents[source].length) damage_file(names.items[i], edits);
    }
    INVARIANT(ask() == cold_reply);
}

const fuzz_target TARGET = {start, run};

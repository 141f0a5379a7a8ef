/* tokenizer.json, tokenizer_config.json, special_tokens_map.json, and a text to encode. */
#include "harness.h"
#include "models.h"
#include "models/registry.h"

#include <unistd.h>

static checkpoint *files;

static void start(void) {
    bough_error error;
    INVARIANT(symlink(TEST_DATA "/tiny/qwen2/config.json", "config.json") == 0);
    INVARIANT(symlink(TEST_DATA "/tiny/qwen2/model.safetensors", "model.safetensors") == 0);
    files = checkpoint_open(&FAMILIES, ".", NULL, &error);
    require(files, &error);
}

static void run(slice input) {
    write_file("tokenizer.json", next_part(&input), 0);
    write_file("tokenizer_config.json", next_part(&input), 0);
    write_file("special_tokens_map.json", next_part(&input), 0);
    bough_error error = {0};
    tokenizer *vocabulary = tokenizer_load(files, &error);
    if (vocabulary) try_tokenizer(vocabulary, input);
    if (!vocabulary) check_refusal(&error);
    tokenizer_free(vocabulary);
}

const fuzz_target TARGET = {start, run, mutate_json};

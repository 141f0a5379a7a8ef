/* A folder: config.json, the weights' header, generation_config.json and a shard index. */
#include "base/json.h"
#include "harness.h"
#include "models.h"

#include <unistd.h>

enum { MOST_WEIGHT_BYTES = 4 << 20 };

static void start(void) {
    INVARIANT(symlink(TEST_DATA "/tiny/qwen3/tokenizer.json", "tokenizer.json") == 0);
}

/* As many zeros follow the header as it speaks of. */
static void write_weights(const char *path, slice header) {
    json *tensors;
    bough_error ignored;
    uint64_t length = header.length, bytes = 0;
    json_parse(header, SIZE_MAX, &tensors, &ignored);
    for (json_member m = {0}; json_next(tensors, &m);)
        bytes = MAX(bytes, json_unsigned(json_at(json_get(m.value, "data_offsets"), 1)));
    json_free(tensors);
    buffer start = {0};
    buffer_add(&start, &length, sizeof length);
    buffer_add(&start, header.data, header.length);
    write_file(path, buffer_view(&start), start.length + MIN(bytes, MOST_WEIGHT_BYTES));
    buffer_free(&start);
}

static void run(slice input) {
    const char *quant = input.length % 4 ? NULL : "q4_k";
    write_file("config.json", next_part(&input), 0);
    slice header = next_part(&input);
    write_file("generation_config.json", next_part(&input), 0);
    write_file("model.safetensors.index.json", input, 0);
    unlink("model.safetensors");
    unlink("shard");
    write_weights(input.length ? "shard" : "model.safetensors", header);
    try_model(".", quant);
}

const fuzz_target TARGET = {start, run, mutate_json};

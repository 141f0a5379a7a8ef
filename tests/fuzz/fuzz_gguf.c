/* A GGUF's header, with its tokenizer. The weights are zeros. */
#include "harness.h"
#include "models.h"

static void run(slice input) {
    write_file("model.gguf", input, 4 << 20);
    try_model("model.gguf", NULL);
}

const fuzz_target TARGET = {NULL, run, mutate_gguf};

#include "checkpoint/config/family.h"

#include "base/numbers.h"
#include "base/printable.h"

static const family FAMILIES[] = {
    {"llama", "llama", DESIGN_LLAMA, 2048, .gguf_interleaves = true},
    {"qwen2", "qwen2", DESIGN_LLAMA, 32768},
    {"qwen3", "qwen3", DESIGN_LLAMA, 32768, 128},
    {"qwen35", "qwen3_5", DESIGN_QWEN35, 32768, 256},
    {"qwen35moe", "qwen3_5_moe", DESIGN_QWEN35, 32768, 256, .has_experts = true},
    {"muse-glimmer", "muse_glimmer", DESIGN_MUSE, 131072, 128, .gguf_interleaves = true},
    {"bert", "bert", DESIGN_BERT, 512},
};

const family FAMILY_DFLASH = {"dflash", NULL, DESIGN_DFLASH, 32768, 128};

const family *family_find(slice name, bool is_model_type, bough_error *error) {
    slice stem = name;
    if (is_model_type && slice_ends_with(name, "_text")) stem.length -= strlen("_text");
    buffer known = {0};
    const family *found = NULL;
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        const char *own = is_model_type ? FAMILIES[i].model_type : FAMILIES[i].architecture;
        if (slice_is(stem, own)) found = &FAMILIES[i];
        buffer_format(&known, "%s%s", i ? ", " : "", own);
    }
    if (!found)
        error_set(error, BOUGH_UNSUPPORTED, "the architecture \"%s\" is not supported (known: %s)",
                  printable(name).text, buffer_view(&known).data);
    buffer_free(&known);
    return found;
}

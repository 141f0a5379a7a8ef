/* SmolLM3: a Llama in which some layers, usually every fourth, have no RoPE. */
#include "models/blocks.h"

#include <limits.h>

/* GGUF has no key for it, so it is this in every GGUF. */
enum { USUAL_PERIOD = 4 };

/* Despite its name, the list has a 1 for each layer that does have RoPE. */
static bool read_listed_layers(const settings *from, model_config *config, bough_error *error) {
    const char *key = "no_rope_layers";
    if (from->metadata || !settings_has(from, key)) return true;
    const json *flags = json_get(from->object, key);
    if (!layers_check_count(key, json_count(flags), config, error)) return false;
    for (int i = 0; i < config->layers; i++) {
        int64_t rotates = json_integer(json_at(flags, (size_t)i), -1);
        if (rotates != 0 && rotates != 1)
            return FAIL(error, BOUGH_INVALID, "%s must hold 0 or 1 for each layer", key);
        config->skips_rope[i] = !rotates;
    }
    return true;
}

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings *from = &source->keys;
    int period = USUAL_PERIOD;
    bool sliding = false;
    if (!settings_integer(from, "no_rope_layer_interval", 1, INT_MAX, &period, error) ||
        !settings_flag(from, "use_sliding_window", &sliding, error) ||
        (sliding && !layers_refuse_window(from, "sliding_window", 0, config->context, error)))
        return false;
    for (int i = 0; i < config->layers; i++) config->skips_rope[i] = (i + 1) % period == 0;
    return read_listed_layers(from, config, error) &&
           layers_read_full_attention(source, config, layout, error);
}

static void build_smollm3(builder *build) {
    emit_embedding(build, false);
    while (next_layer(build)) {
        emit_attention(build,
                       (attention_options){.rotated = !build->config->skips_rope[build->layer]});
        emit_output(build, "attn_output", BUFFER_ATTENDED, BUFFER_RESIDUAL);
        emit_feed_forward(build, "ffn_norm.weight");
    }
    emit_head(build);
}

const model_family SMOLLM3 = {
    .gguf_name = "smollm3",
    .hf_name = "smollm3",
    .defaults = {.context = 32768, .norm_epsilon = 1e-6F, .tied = true},
    .rope = {.base = 2e6},
    /* It is the default model, whose reasoning takes minutes on a CPU. */
    .thinks_only_if_asked = true,
    .gguf_interleaves = true,
    .gguf_ignores_merges = true,
    .read_config = read_config,
    .build = build_smollm3,
};

/* Muse Glimmer: gated attention, in sliding layers with RoPE and global ones without, and a norm on
 * each branch's output as well as on its input. */
#include "base/numbers.h"
#include "models/blocks.h"

#include <limits.h>

enum { USUAL_PERIOD = 4 };

static const name_row LAYER_TENSORS[] = {
    {"attn_norm", "input_layernorm", .centred = true},
    {"attn_gate", "self_attn.gate_proj"},
    {"post_attention_norm", "post_attention_layernorm", .centred = true},
    {"ffn_norm", "pre_feedforward_layernorm", .centred = true},
    {"post_ffw_norm", "post_feedforward_layernorm", .centred = true},
    {0},
};

static bool read_gguf_sliding(const settings *from, model_config *config, bough_error *error) {
    const char *key = "attention.sliding_window_pattern";
    if (gguf_count(settings_in_metadata(from, key)) != 1 && settings_has(from, key))
        return layers_read_flags(from, key, LAYER_SLIDING, config, error);
    int period = USUAL_PERIOD;
    if (!settings_integer(from, key, 0, INT_MAX, &period, error)) return false;
    layers_repeat_kinds(config, LAYER_SLIDING, period, period - 1);
    return true;
}

/* transformers counts its default pattern back from the last layer. */
static bool read_json_sliding(const settings *from, model_config *config, bough_error *error) {
    layers_repeat_kinds(config, LAYER_SLIDING, USUAL_PERIOD, (config->layers - 1) % USUAL_PERIOD);
    if (!layers_read_types(from, LAYER_SLIDING, config, error)) return false;
    const json *bases = json_get(from->object, "layer_rope_theta");
    for (int i = 0; bases && i < config->layers; i++)
        if ((json_number(json_at(bases, (size_t)i), 0) != 0) !=
            (config->layer_kinds[i] == LAYER_SLIDING))
            return FAIL(error, BOUGH_UNSUPPORTED,
                        "layer_rope_theta must be 0 in just the layers that do not slide");
    return true;
}

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings *from = &source->keys;
    const char *window = settings_key(from, "sliding_window", "attention.sliding_window");
    const char *scale = settings_key(from, "output_multiplier", "logit_scale");
    const char *cap = "final_logit_softcapping";
    /* transformers' defaults. GGUF has no key for the epsilon, and must state the next three. */
    config->post_norm_epsilon = 1e-8F;
    config->window = 2048;
    config->logit_scale = 0.19611613513818404F;
    config->logit_cap = 20;
    layout->query_scale = 3.87F;
    bool ok = from->metadata
                  ? settings_require(from, window, error) && settings_require(from, scale, error) &&
                        settings_require(from, cap, error) && read_gguf_sliding(from, config, error)
                  : read_json_sliding(from, config, error);
    ok = ok && settings_integer(from, window, 1, MAX_CONTEXT, &config->window, error) &&
         settings_float(from, scale, 1e-6, 1e6, &config->logit_scale, error) &&
         settings_float(from, cap, 1e-6, 1e6, &config->logit_cap, error) &&
         settings_float(from, "post_norm_eps", 0, 1, &config->post_norm_epsilon, error) &&
         settings_float(from, "qk_scale_factor", 1e-6, 1e3, &layout->query_scale, error);
    config->window = MIN(config->window, config->context);
    return ok;
}

/* x += norm(name(in)) */
static void add_normed(builder *build, const char *name, buffer_id in, const char *norm) {
    emit_output(build, name, in, BUFFER_BRANCH);
    add_normed_step add = {bind_vector(build, norm, build->config->hidden),
                           build->config->post_norm_epsilon};
    emit(build, (step){STEP_ADD_NORMED, .add_normed = add});
}

static void build_muse_glimmer(builder *build) {
    emit_embedding(build, true);
    while (next_layer(build)) {
        bool sliding = build->config->layer_kinds[build->layer] == LAYER_SLIDING;
        emit_attention(build,
                       (attention_options){.head_norms = true, .rotated = sliding, .gated = true});
        add_normed(build, "attn_output", BUFFER_ATTENDED, "post_attention_norm.weight");
        emit_gated(build, "ffn_norm.weight", "ffn_gate", "ffn_up");
        add_normed(build, "ffn_down", BUFFER_INNER, "post_ffw_norm.weight");
    }
    emit_head(build);
}

const model_family MUSE_GLIMMER = {
    .gguf_name = "muse-glimmer",
    .hf_name = "muse_glimmer",
    .defaults = {.context = 131072, .head_size = 128, .norm_epsilon = 1e-5F},
    .activation_key = "hidden_activation",
    .rope = {.gguf_base_key = "rope.freq_base_swa"}, /* only the sliding layers have RoPE */
    .tensors = {.layer = LAYER_TENSORS},
    .gguf_interleaves = true,
    .read_config = read_config,
    .build = build_muse_glimmer,
    .two_way_drafter = "MuseGlimmerAssistantModel",
};

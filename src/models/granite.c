/* Granite: a Llama with four constant multipliers, whose feed-forward block may be experts. */
#include "models/blocks.h"

static const double SMALLEST = 1e-6, LARGEST = 1e6;

/* As released, as transformers 5 names them in memory, and as MLX stacks them. */
static const name_row EXPERT_TENSORS[] = {
    {"ffn_gate_inp", "block_sparse_moe.router.layer", PART_CONTROL},
    {"ffn_gate_up_exps", "block_sparse_moe.input_linear", PART_GATE_UP, .of_experts = true},
    {"ffn_down_exps", "block_sparse_moe.output_linear", PART_DOWN, INPUT_EXPERT,
     .of_experts = true},

    {"ffn_gate_inp", "block_sparse_moe.router", PART_CONTROL},
    {"ffn_gate_up_exps.weight", "block_sparse_moe.experts.gate_up_proj", PART_GATE_UP,
     .whole = true, .of_experts = true},
    {"ffn_down_exps.weight", "block_sparse_moe.experts.down_proj", PART_DOWN, INPUT_EXPERT,
     .whole = true, .of_experts = true},

    {"ffn_gate_exps", "block_sparse_moe.switch_mlp.gate_proj", .of_experts = true},
    {"ffn_up_exps", "block_sparse_moe.switch_mlp.up_proj", .of_experts = true},
    {"ffn_down_exps", "block_sparse_moe.switch_mlp.down_proj", PART_DOWN, INPUT_EXPERT,
     .of_experts = true},
    {0},
};

static const expert_keys EXPERT_KEYS = {.count = "num_local_experts",
                                        .width = "intermediate_size",
                                        .gguf_width = "feed_forward_length"};

static bool read_multiplier(const settings *from, const char *json_key, const char *gguf_key,
                            float *value, bough_error *error) {
    return settings_float(from, settings_key(from, json_key, gguf_key), SMALLEST, LARGEST, value,
                          error);
}

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings *from = &source->keys;
    float divisor = 1;
    /* It replaces 1 / sqrt(head size). transformers' default is 1, and llama.cpp's the usual. */
    config->attention_scale = layout->in_folder ? 1 : 0;
    bool ok = read_multiplier(from, "embedding_multiplier", "embedding_scale",
                              &config->embedding_scale, error) &&
              read_multiplier(from, "attention_multiplier", "attention.scale",
                              &config->attention_scale, error) &&
              read_multiplier(from, "residual_multiplier", "residual_scale",
                              &config->residual_scale, error) &&
              read_multiplier(from, "logits_scaling", "logit_scale", &divisor, error) &&
              /* llama.cpp sets this false for a Granite without RoPE. */
              settings_expect(from, "rope.scaling.finetuned", 1, error) &&
              layers_read_full_attention(source, config, layout, error);
    config->logit_scale = 1 / divisor;
    return ok && (!config->family->has_experts ||
                  layers_read_experts(from, &EXPERT_KEYS, &config->experts, error));
}

static void build_granite(builder *build) {
    emit_embedding(build, false);
    while (next_layer(build)) {
        emit_attention(build, (attention_options){.rotated = true});
        emit_output(build, "attn_output", BUFFER_ATTENDED, BUFFER_RESIDUAL);
        if (build->config->experts.count)
            emit_moe(build, "ffn_norm.weight", (moe_step){.routing = ROUTE_SOFTMAX_OF_CHOSEN});
        else
            emit_feed_forward(build, "ffn_norm.weight");
    }
    emit_head(build);
}

const model_family GRANITE = {
    .gguf_name = "granite",
    .hf_name = "granite",
    .defaults = {.context = 2048, .norm_epsilon = 1e-6F},
    .gguf_interleaves = true,
    .read_config = read_config,
    .build = build_granite,
};

const model_family GRANITE_MOE = {
    .gguf_name = "granitemoe",
    .hf_name = "granitemoe",
    .defaults = {.context = 2048, .norm_epsilon = 1e-6F},
    .has_experts = true,
    .tensors = {.layer = EXPERT_TENSORS},
    .gguf_interleaves = true,
    .read_config = read_config,
    .build = build_granite,
};

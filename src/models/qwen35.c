/* Qwen3.5 and its successors: Gated DeltaNet layers between gated attention ones, each followed by
 * a dense feed-forward block or an MoE block. */
#include "models/drafters/draft_blocks.h"

#include <limits.h>
#include <stdio.h>

enum { USUAL_PERIOD = 4 };

static const name_row MODEL_TENSORS[] = {{"output_norm", "norm", .centred = true}, {0}};

static const name_row LAYER_TENSORS[] = {
    {"attn_norm", "input_layernorm", .centred = true},
    {"post_attention_norm", "post_attention_layernorm", .centred = true},

    {"attn_q", "self_attn.q_proj", PART_QUERY_GATE},
    {"attn_q_norm", "self_attn.q_norm", PART_HEAD_NORM, .centred = true},
    {"attn_k_norm", "self_attn.k_norm", PART_HEAD_NORM, .centred = true},

    {"attn_qkv", "linear_attn.in_proj_qkv", PART_VALUE},
    {"attn_gate", "linear_attn.in_proj_z"},
    {"ssm_alpha", "linear_attn.in_proj_a", PART_CONTROL},
    {"ssm_beta", "linear_attn.in_proj_b", PART_CONTROL},
    {"ssm_conv1d", "linear_attn.conv1d", PART_CONVOLUTION},
    {"ssm_a", "linear_attn.A_log", PART_DECAY_RATE, .whole = true},
    {"ssm_dt.bias", "linear_attn.dt_bias", .whole = true},
    {"ssm_norm", "linear_attn.norm"},
    {"ssm_out", "linear_attn.out_proj", .input = INPUT_RECURRED},

    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate", PART_CONTROL},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj", PART_DOWN, INPUT_SHARED_EXPERT},
    {0},
};

static const name_row MTP_TENSORS[] = {
    {"nextn.eh_proj", "fc", PART_FINE, INPUT_PAIR},
    {"nextn.enorm", "pre_fc_norm_embedding", .centred = true},
    {"nextn.hnorm", "pre_fc_norm_hidden", .centred = true},
    {"nextn.embed_tokens", "nextn.embed_tokens", PART_UNUSED},
    {"nextn.shared_head_head", "nextn.shared_head_head", PART_UNUSED},
    {0},
};

/* ---- Settings ---- */

static const expert_keys EXPERT_KEYS = {.count = "num_experts",
                                        .width = "moe_intermediate_size",
                                        .gguf_width = "expert_feed_forward_length",
                                        .shared_width = "shared_expert_intermediate_size"};

static bool has_tensor(const tensor_index *stored, int block, const char *stem) {
    char name[64];
    snprintf(name, sizeof name, "blk.%d.%s.weight", block, stem);
    return tensor_index_find(stored, name) != NULL;
}

/* block_count includes the MTP layers, even where the file has dropped them. If their number is not
 * stated, a single block left over after whole periods of the layer pattern is taken for an MTP
 * layer, unless it is stored as an ordinary layer. */
static bool set_drafts_apart(const settings *from, const tensor_index *stored, int period,
                             model_config *config, model_layout *layout, bough_error *error) {
    int last = config->layers - 1;
    layout->draft_layers =
        last > 0 && last % period == 0 &&
        (has_tensor(stored, last, "nextn.eh_proj") || !has_tensor(stored, last, "attn_norm"));
    if (!settings_integer(from, "nextn_predict_layers", 0, last, &layout->draft_layers, error))
        return false;
    config->layers -= layout->draft_layers;
    return true;
}

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings *from = &source->keys;
    int period = USUAL_PERIOD;
    if (!settings_integer(from, "full_attention_interval", 1, INT_MAX, &period, error) ||
        (source->stored && !set_drafts_apart(from, source->stored, period, config, layout, error)))
        return false;
    layers_repeat_kinds(config, LAYER_RECURRENT, period, period - 1);
    return layers_read_types(from, LAYER_RECURRENT, config, error) &&
           layers_read_flags(from, "attention.recurrent_layers", LAYER_RECURRENT, config, error) &&
           settings_expect_flag(from, "attn_output_gate", error) &&
           layers_read_deltanet(from, &config->recurrent, error) &&
           (!config->family->has_experts ||
            (layers_read_experts(from, &EXPERT_KEYS, &config->experts, error) &&
             settings_expect_flag(from, "norm_topk_prob", error)));
}

/* ---- Steps ---- */

static const char FEED_FORWARD_NORM[] = "post_attention_norm.weight";

static void declare_shapes(const model_config *config, plan *out) {
    const recurrent_config *shape = &config->recurrent;
    int *widths = out->widths, values = shape->value_heads * shape->value_size;
    widths[BUFFER_CONV_INPUT] = 2 * shape->key_heads * shape->key_size + values;
    widths[BUFFER_DECAY] = widths[BUFFER_BETA] = shape->value_heads;
    widths[BUFFER_DELTANET_GATE] = widths[BUFFER_RECURRED] = values;
    out->recurrent = *shape;
}

static void delta_net(builder *build) {
    const recurrent_config *shape = &build->config->recurrent;
    project_step inputs = of_normed_residual(build, "attn_norm.weight");
    add_product(build, &inputs, "attn_qkv", BUFFER_CONV_INPUT);
    add_product(build, &inputs, "attn_gate", BUFFER_DELTANET_GATE);
    add_product(build, &inputs, "ssm_alpha", BUFFER_DECAY);
    add_product(build, &inputs, "ssm_beta", BUFFER_BETA);
    emit(build, (step){STEP_PROJECT, .project = inputs});

    deltanet_step deltanet = {build->out->recurrent_layers++};
    deltanet.convolution = bind_table(build, "ssm_conv1d.weight",
                                      build->out->widths[BUFFER_CONV_INPUT], shape->conv_width);
    deltanet.rate = bind_vector(build, "ssm_a", shape->value_heads);
    deltanet.rate_bias = bind_vector(build, "ssm_dt.bias", shape->value_heads);
    deltanet.norm = bind_vector(build, "ssm_norm.weight", shape->value_size);
    emit(build, (step){STEP_DELTANET, .deltanet = deltanet});
    emit_selection(build, BUFFER_RECURRED);
    emit_output(build, "ssm_out", BUFFER_RECURRED, BUFFER_RESIDUAL);
}

static attend_step attention(builder *build, int first_key) {
    attend_step attend = emit_attention(
        build, (attention_options){
                   .head_norms = true, .rotated = true, .gated = true, .first_key = first_key});
    emit_output(build, "attn_output", BUFFER_ATTENDED, BUFFER_RESIDUAL);
    return attend;
}

static void feed_forward(builder *build) {
    if (build->config->experts.count)
        emit_moe(build, FEED_FORWARD_NORM, (moe_step){.shared = SHARED_GATED});
    else
        emit_feed_forward(build, FEED_FORWARD_NORM);
}

static void build_qwen35(builder *build) {
    declare_shapes(build->config, build->out);
    emit_embedding(build, false);
    while (next_layer(build)) {
        if (build->config->layer_kinds[build->layer] == LAYER_RECURRENT)
            delta_net(build);
        else
            attention(build, 0);
        feed_forward(build);
    }
    emit_head(build);
}

/* A row's features are the normed hidden state from which its token was predicted, by the model or
 * by this head. The first token has no such state, so position 0 is masked. */
static void build_mtp(builder *build) {
    int hidden = build->config->hidden, *widths = build->out->widths;
    widths[BUFFER_FEATURES] = widths[BUFFER_HIDDEN_STATES] = hidden;
    widths[BUFFER_PREPARED] = 2 * hidden;
    emit_borrowed_embedding(build);
    emit_copy(build, BUFFER_RESIDUAL, "nextn.enorm.weight", BUFFER_PREPARED, 0);
    emit_copy(build, BUFFER_FEATURES, "nextn.hnorm.weight", BUFFER_PREPARED, hidden);
    emit_fusion(build, "nextn.eh_proj", BUFFER_PREPARED);
    build->skipped = UNLESS_STORING;
    while (next_layer(build)) {
        attend_step attend = attention(build, 1);
        emit_store(build, of_normed_residual(build, "attn_norm.weight"), attend);
        feed_forward(build);
    }
    emit_copy(build, BUFFER_RESIDUAL, OUTPUT_NORM, BUFFER_HIDDEN_STATES, 0);
    emit_draft_head(build);
}

#define COMMON_FIELDS                                                                              \
    .defaults = {.context = 32768, .head_size = 256, .norm_epsilon = 1e-6F},                       \
    .rope = {.share = 0.25, .has_axes = true}, .tensors = {MODEL_TENSORS, LAYER_TENSORS},          \
    .read_config = read_config, .build = build_qwen35, .mtp = {MTP_TENSORS, build_mtp}

const model_family QWEN35 = {.gguf_name = "qwen35", .hf_name = "qwen3_5", COMMON_FIELDS};
const model_family QWEN35_MOE = {
    .gguf_name = "qwen35moe", .hf_name = "qwen3_5_moe", .has_experts = true, COMMON_FIELDS};

/* Qwen3.5 and its successors: Gated DeltaNet layers between gated attention ones, each followed by
 * a dense feed-forward block or an MoE block. */
#include "models/drafters/draft_blocks.h"
#include "models/families.h"

static const char FEED_FORWARD_NORM[] = "post_attention_norm.weight";

static void declare_experts(const model_config *config, plan *out) {
    out->widths[BUFFER_ROUTES] = config->experts.count;
    out->widths[BUFFER_SHARED_GATE] = 1;
    out->experts = config->experts;
}

static void declare_shapes(const model_config *config, plan *out) {
    const recurrent_config *shape = &config->recurrent;
    int *widths = out->widths, values = shape->value_heads * shape->value_size;
    widths[BUFFER_CONV_INPUT] = 2 * shape->key_heads * shape->key_size + values;
    widths[BUFFER_DECAY] = widths[BUFFER_BETA] = shape->value_heads;
    widths[BUFFER_DELTANET_GATE] = widths[BUFFER_RECURRED] = values;
    out->recurrent = *shape;
    declare_experts(config, out);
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

static void experts(builder *build) {
    int count = build->config->experts.count, width = build->config->experts.width;
    int hidden = build->config->hidden;
    project_step router = of_normed_residual(build, FEED_FORWARD_NORM);
    add_product(build, &router, "ffn_gate_inp", BUFFER_ROUTES);
    add_product(build, &router, "ffn_gate_inp_shexp", BUFFER_SHARED_GATE);
    emit(build, (step){STEP_PROJECT, .project = router});

    emit_gated(build, FEED_FORWARD_NORM, "ffn_gate_shexp", "ffn_up_shexp");
    emit_output(build, "ffn_down_shexp", BUFFER_INNER, BUFFER_BRANCH);

    moe_step routed = {router.norm};
    routed.gate = bind_matrices(build, "ffn_gate_exps.weight", count, width, hidden);
    routed.up = bind_matrices(build, "ffn_up_exps.weight", count, width, hidden);
    routed.down = bind_matrices(build, "ffn_down_exps.weight", count, hidden, width);
    emit(build, (step){STEP_MOE, .experts = routed});
}

static attend_step attention(builder *build, int first_key) {
    attend_step attend = emit_attention(
        build, (attention_options){
                   .head_norms = true, .rotated = true, .gated = true, .first_key = first_key});
    emit_output(build, "attn_output", BUFFER_ATTENDED, BUFFER_RESIDUAL);
    return attend;
}

static void feed_forward(builder *build) {
    if (build->config->experts.count) {
        experts(build);
    } else {
        emit_gated(build, FEED_FORWARD_NORM, "ffn_gate", "ffn_up");
        emit_output(build, "ffn_down", BUFFER_INNER, BUFFER_RESIDUAL);
    }
}

void build_qwen35(builder *build) {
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
void build_qwen35_mtp(builder *build) {
    int hidden = build->config->hidden, *widths = build->out->widths;
    declare_experts(build->config, build->out);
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

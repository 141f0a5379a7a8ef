/* Qwen3.5 and its successors: Gated DeltaNet layers between gated attention ones, each followed by
 * a dense feed-forward block or by experts. */
#include "model/families.h"

static const char FEED_FORWARD_NORM[] = "post_attention_norm.weight";

static void declare_shapes(const model_config *config, plan *out) {
    const recurrent_config *shape = &config->recurrent;
    int *widths = out->widths, values = shape->value_heads * shape->value_size;
    widths[BUFFER_MIXED] = 2 * shape->key_heads * shape->key_size + values;
    widths[BUFFER_DECAY] = widths[BUFFER_STRENGTH] = shape->value_heads;
    widths[BUFFER_RECUR_GATE] = widths[BUFFER_RECURRED] = values;
    widths[BUFFER_ROUTES] = config->experts.count;
    widths[BUFFER_SHARED_GATE] = 1;
    out->recurrent = *shape;
    out->experts = config->experts;
}

static void delta_net(builder *build) {
    const recurrent_config *shape = &build->config->recurrent;
    project_step inputs = of_normed_residual(build, "attn_norm.weight");
    add_product(build, &inputs, "attn_qkv", BUFFER_MIXED);
    add_product(build, &inputs, "attn_gate", BUFFER_RECUR_GATE);
    add_product(build, &inputs, "ssm_alpha", BUFFER_DECAY);
    add_product(build, &inputs, "ssm_beta", BUFFER_STRENGTH);
    emit(build, (step){STEP_PROJECT, .project = inputs});

    recur_step recur = {build->out->recurrent_layers++};
    recur.convolution =
        bind_table(build, "ssm_conv1d.weight", build->out->widths[BUFFER_MIXED], shape->conv_width);
    recur.rate = bind_vector(build, "ssm_a", shape->value_heads);
    recur.rate_bias = bind_vector(build, "ssm_dt.bias", shape->value_heads);
    recur.norm = bind_vector(build, "ssm_norm.weight", shape->value_size);
    emit(build, (step){STEP_RECUR, .recur = recur});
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

    experts_step routed = {router.norm};
    routed.gate = bind_matrices(build, "ffn_gate_exps.weight", count, width, hidden);
    routed.up = bind_matrices(build, "ffn_up_exps.weight", count, width, hidden);
    routed.down = bind_matrices(build, "ffn_down_exps.weight", count, hidden, width);
    emit(build, (step){STEP_EXPERTS, .experts = routed});
}

void build_qwen35(builder *build) {
    const model_config *config = build->config;
    declare_shapes(config, build->out);
    emit_embedding(build, false);
    for (build->layer = 0; build->layer < config->layers; build->layer++) {
        if (config->layer_kinds[build->layer] == LAYER_RECURRENT) {
            delta_net(build);
        } else {
            emit_attention(build,
                           (attention_options){.head_norms = true, .rotated = true, .gated = true});
            emit_output(build, "attn_output", BUFFER_ATTENDED, BUFFER_RESIDUAL);
        }
        if (config->experts.count) {
            experts(build);
        } else {
            emit_gated(build, FEED_FORWARD_NORM, "ffn_gate", "ffn_up");
            emit_output(build, "ffn_down", BUFFER_INNER, BUFFER_RESIDUAL);
        }
    }
    emit_head(build);
}

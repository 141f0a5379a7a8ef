#include "models/vision/tower_blocks.h"

void emit_patches(builder *build) {
    const model_config *config = build->config;
    const tower_config *tower = &config->tower;
    declare_encoder(build, (encoder_shape){config->hidden, config->feed_forward, config->heads,
                                           tower->most_patches, BUFFER_BRANCH});
    build->out->widths[BUFFER_FEATURES] = 3 * tower->patch * tower->patch;
    build->out->widths[BUFFER_BRANCH] = tower->output;
    leave_unbound(build, TOWER_POSITIONS); /* the host looks them up */
    emit_output(build, "patch_embd", BUFFER_FEATURES, BUFFER_RESIDUAL);
}

/* Older versions of llama.cpp's converter gave ffn_up and ffn_down each other's names. */
static bool has_swapped_names(const builder *build) {
    const model_config *config = build->config;
    const tensor *up = builder_find(build, "ffn_up.weight");
    return up && config->feed_forward != config->hidden && up->rows == config->hidden &&
           up->columns == config->feed_forward;
}

void emit_tower_layer(builder *build, int layer, encoder_attend_step attention, float epsilon) {
    build->layer = layer;
    bool swapped = has_swapped_names(build);
    emit_self_attention(build, "", "ln1", "attn_out", epsilon, attention);
    emit_layer_norm(build, "ln2", BUFFER_RESIDUAL, BUFFER_PREPARED, epsilon);
    emit_activated(build, swapped ? "ffn_down" : "ffn_up", BUFFER_PREPARED, BUFFER_INNER,
                   build->config->tower.exact_gelu ? ACTIVATE_GELU : ACTIVATE_GELU_TANH);
    emit_output(build, swapped ? "ffn_up" : "ffn_down", BUFFER_INNER, BUFFER_RESIDUAL);
    build->layer = NO_LAYER;
}

void emit_norm_in_place(builder *build, const char *name, float epsilon) {
    emit_layer_norm(build, name, BUFFER_RESIDUAL, BUFFER_RESIDUAL, epsilon);
}

void emit_adapter(builder *build, const char *up, const char *down) {
    build->out->widths[BUFFER_ADAPTED] = build->out->widths[BUFFER_MERGED];
    emit_activated(build, up, BUFFER_MERGED, BUFFER_ADAPTED, ACTIVATE_GELU);
    emit_output(build, down, BUFFER_ADAPTED, BUFFER_BRANCH);
}

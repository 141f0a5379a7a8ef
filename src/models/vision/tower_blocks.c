#include "models/vision/tower_blocks.h"

void emit_patches(builder *build) {
    const tower_config *config = tower_shape(build->tower);
    declare_encoder(build, (encoder_shape){config->hidden, config->feed_forward, config->heads,
                                           MAX_IMAGE_PATCHES, BUFFER_BRANCH});
    build->out->widths[BUFFER_FEATURES] = 3 * config->patch * config->patch;
    build->out->widths[BUFFER_BRANCH] = config->output;
    emit_output(build, "patch", BUFFER_FEATURES, BUFFER_RESIDUAL);
}

void emit_tower_layer(builder *build, int layer, encoder_attend_step attention, float epsilon) {
    bool exact = tower_shape(build->tower)->exact_gelu;
    build->layer = layer;
    emit_self_attention(build, "", "ln1", epsilon, attention);
    emit_layer_norm(build, "ln2", BUFFER_RESIDUAL, BUFFER_PREPARED, epsilon);
    emit_activated(build, "ffn_up", BUFFER_PREPARED, BUFFER_INNER,
                   exact ? ACTIVATE_GELU : ACTIVATE_GELU_TANH);
    emit_output(build, "ffn_down", BUFFER_INNER, BUFFER_RESIDUAL);
    build->layer = NO_LAYER;
}

void emit_norm_in_place(builder *build, const char *name, float epsilon) {
    emit_layer_norm(build, name, BUFFER_RESIDUAL, BUFFER_RESIDUAL, epsilon);
}

void emit_adapter(builder *build) {
    build->out->widths[BUFFER_ADAPTED] = build->out->widths[BUFFER_MERGED];
    emit_activated(build, "adapter.up", BUFFER_MERGED, BUFFER_ADAPTED, ACTIVATE_GELU);
    emit_output(build, "adapter.down", BUFFER_ADAPTED, BUFFER_BRANCH);
}

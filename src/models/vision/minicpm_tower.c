/* MiniCPM-V's vision tower: SigLIP over each crop, with one merge of 2 x 2 patches part of the way
 * up and another at the top. */
#include "models/families.h"
#include "models/vision/tower_blocks.h"

/* The patches of a square attend to each other; then x = their mean + mlp(all four). */
static void emit_first_merge(builder *build, const tower_config *config) {
    build->out->widths[BUFFER_ADAPTED_AGAIN] = 4 * config->feed_forward;
    emit_self_attention(build, "merger.", "merger.ln1", config->norm_epsilon,
                        (encoder_attend_step){VIEW_SQUARE});
    emit_merge(build, 4, false);
    emit_layer_norm(build, "merger.ln2", BUFFER_MERGED, BUFFER_MERGED, config->norm_epsilon);
    emit_activated(build, "merger.ffn_up", BUFFER_MERGED, BUFFER_ADAPTED_AGAIN, ACTIVATE_GELU_TANH);
    emit_output(build, "merger.ffn_down", BUFFER_ADAPTED_AGAIN, BUFFER_RESIDUAL);
}

void build_minicpm_tower(builder *build) {
    const tower_config *config = tower_shape(build->tower);
    encoder_attend_step attention = {VIEW_CROP};
    emit_patches(build);
    for (int layer = 0; layer < config->layers; layer++) {
        emit_tower_layer(build, layer, attention, config->norm_epsilon);
        if (layer != config->merged_after) continue;
        emit_first_merge(build, config);
        attention.view = VIEW_MERGED_CROP;
    }
    emit_norm_in_place(build, "post_ln", config->norm_epsilon);
    emit_merge(build, 4, false);
    emit_layer_norm(build, "adapter.ln", BUFFER_MERGED, BUFFER_MERGED, 1e-6F);
    emit_adapter(build);
}

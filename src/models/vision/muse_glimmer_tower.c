/* Muse Glimmer's vision tower. Most layers attend within windows, all use RoPE over columns and
 * rows, and the adapter has three matmuls. */
#include "models/families.h"
#include "models/vision/tower_blocks.h"

void build_muse_glimmer_tower(builder *build) {
    const tower_config *config = tower_shape(build->tower);
    emit_patches(build);
    emit_norm_in_place(build, "pre_ln", config->norm_epsilon);
    for (int layer = 0; layer < config->layers; layer++) {
        encoder_attend_step attention = {config->windowed[layer] ? VIEW_WINDOW : VIEW_CROP,
                                         .rotated = true};
        emit_tower_layer(build, layer, attention, 1e-5F);
    }
    emit_norm_in_place(build, "post_ln", config->norm_epsilon);
    emit_merge(build, 4, true);
    build->out->widths[BUFFER_ADAPTED] = build->out->widths[BUFFER_ADAPTED_AGAIN] = config->adapter;
    emit_activated(build, "adapter.up", BUFFER_MERGED, BUFFER_ADAPTED, ACTIVATE_GELU);
    emit_activated(build, "adapter.middle", BUFFER_ADAPTED, BUFFER_ADAPTED_AGAIN, ACTIVATE_GELU);
    emit_output(build, "adapter.down", BUFFER_ADAPTED_AGAIN, BUFFER_BRANCH);
}

/* Qwen3.5's vision tower: every patch attends to the whole image, with RoPE over rows and
 * columns. */
#include "models/families.h"
#include "models/vision/tower_blocks.h"

void build_qwen35_tower(builder *build) {
    const tower_config *config = tower_shape(build->tower);
    emit_patches(build);
    for (int layer = 0; layer < config->layers; layer++)
        emit_tower_layer(build, layer, (encoder_attend_step){VIEW_CROP, .rotated = true},
                         config->norm_epsilon);
    emit_norm_in_place(build, "post_ln", config->norm_epsilon);
    emit_merge(build, 4, false);
    emit_adapter(build);
}

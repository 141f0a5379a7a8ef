/* Muse Glimmer: gated attention, in sliding layers with RoPE and global ones without, and a norm on
 * each branch's output as well as on its input. */
#include "models/families.h"

/* x += norm(name(in)) */
static void add_normed(builder *build, const char *name, buffer_id in, const char *norm) {
    emit_output(build, name, in, BUFFER_BRANCH);
    add_normed_step add = {bind_vector(build, norm, build->config->hidden),
                           build->config->post_norm_epsilon};
    emit(build, (step){STEP_ADD_NORMED, .add_normed = add});
}

void build_muse_glimmer(builder *build) {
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

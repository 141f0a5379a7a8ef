/* BERT, which is post-norm: each layer norm comes after its block's residual sum. */
#include "models/encoders/encoder_blocks.h"
#include "models/families.h"
#include "plan/batch.h"

static void norm_residual(builder *build, const char *name) {
    emit_layer_norm(build, name, BUFFER_RESIDUAL, BUFFER_RESIDUAL, build->config->norm_epsilon);
}

void build_bert(builder *build) {
    const model_config *config = build->config;
    int hidden = config->hidden;
    declare_encoder(build, (encoder_shape){hidden, config->feed_forward, config->heads,
                                           MAX(config->context, MAX_BATCH_ROWS), BUFFER_RESIDUAL});
    const tensor *types = builder_find(build, "token_types.weight");
    plan *out = build->out;
    out->encoder.tokens = bind_on_host(build, "token_embd.weight", config->vocabulary, hidden);
    out->encoder.types =
        bind_on_host(build, "token_types.weight", types ? (int)types->rows : 1, hidden);
    out->encoder.positions =
        bind_on_host(build, "position_embd.weight", config->embedding.positions, hidden);
    norm_residual(build, "token_embd_norm");
    while (next_layer(build)) {
        emit_self_attention(build, "", NULL, 0, (encoder_attend_step){0});
        norm_residual(build, "attn_output_norm");
        emit_activated(build, "ffn_up", BUFFER_RESIDUAL, BUFFER_INNER,
                       config->embedding.tanh_gelu ? ACTIVATE_GELU_TANH : ACTIVATE_GELU);
        emit_output(build, "ffn_down", BUFFER_INNER, BUFFER_RESIDUAL);
        norm_residual(build, "layer_output_norm");
    }
}

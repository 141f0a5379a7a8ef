/* The Llama decoder, with RoPE, GQA and SwiGLU. Qwen2 is the same with biases on Q, K and V; Qwen3
 * norms each Q and K head. */
#include "models/families.h"

static void decoder(builder *build, bool head_norms) {
    emit_embedding(build, false);
    while (next_layer(build)) {
        emit_attention(build, (attention_options){head_norms, .rotated = true});
        emit_output(build, "attn_output", BUFFER_ATTENDED, BUFFER_RESIDUAL);
        emit_gated(build, "ffn_norm.weight", "ffn_gate", "ffn_up");
        emit_output(build, "ffn_down", BUFFER_INNER, BUFFER_RESIDUAL);
    }
    emit_head(build);
}

void build_llama(builder *build) { decoder(build, false); }
void build_qwen3(builder *build) { decoder(build, true); }

/* The Llama decoder, with RoPE, GQA and SwiGLU. Qwen2 is the same with biases on Q, K and V; Qwen3
 * norms each Q and K head. */
#include "models/blocks.h"

static void decoder(builder *build, bool head_norms) {
    emit_embedding(build, false);
    while (next_layer(build)) {
        emit_attention(build, (attention_options){head_norms, .rotated = true});
        emit_output(build, "attn_output", BUFFER_ATTENDED, BUFFER_RESIDUAL);
        emit_feed_forward(build, "ffn_norm.weight");
    }
    emit_head(build);
}

static void build_llama(builder *build) { decoder(build, false); }
static void build_qwen3(builder *build) { decoder(build, true); }

const model_family LLAMA = {
    .gguf_name = "llama",
    .hf_name = "llama",
    .defaults = {.context = 2048, .norm_epsilon = 1e-6F},
    .gguf_interleaves = true,
    /* The first layer of a deep Llama makes residuals so large that 4 bits there can ruin the
     * model, as is reported of Nanbeige. Keeping it at 8 bits costs under 2% of the size. */
    .fragile_depth = 48,
    .read_config = layers_read_full_attention,
    .build = build_llama,
};

const model_family QWEN2 = {
    .gguf_name = "qwen2",
    .hf_name = "qwen2",
    .defaults = {.context = 32768, .norm_epsilon = 1e-6F},
    .read_config = layers_read_full_attention,
    .build = build_llama,
};

const model_family QWEN3 = {
    .gguf_name = "qwen3",
    .hf_name = "qwen3",
    .defaults = {.context = 32768, .head_size = 128, .norm_epsilon = 1e-6F},
    .read_config = layers_read_full_attention,
    .build = build_qwen3,
};

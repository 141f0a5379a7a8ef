/* BERT, which is post-norm: each layer norm comes after its block's residual sum. */
#include "base/printable.h"
#include "checkpoint/config/sentence_transformers.h"
#include "models/encoders/encoder_blocks.h"
#include "plan/batch.h"

enum { MAX_POSITIONS = 1 << 15 };

static const name_row MODEL_TENSORS[] = {
    {"token_embd", "embeddings.word_embeddings", PART_EMBEDDING},
    {"token_types", "embeddings.token_type_embeddings", PART_CONTROL},
    {"position_embd", "embeddings.position_embeddings", PART_CONTROL},
    {"token_embd_norm", "embeddings.LayerNorm"},
    {0},
};

static const name_row LAYER_TENSORS[] = {
    {"attn_q", "attention.self.query"},
    {"attn_k", "attention.self.key"},
    {"attn_v", "attention.self.value", PART_VALUE},
    {"attn_output", "attention.output.dense"},
    {"attn_output_norm", "attention.output.LayerNorm"},
    {"ffn_up", "intermediate.dense"},
    {"ffn_down", "output.dense", PART_DOWN},
    {"layer_output_norm", "output.LayerNorm"},
    {0},
};

static const char *const PRETRAINING_HEADS[] = {"pooler.", "cls.", NULL};

static bool check_class(const json *root, bough_error *error) {
    slice class = config_class(root);
    return !class.length || slice_ends_with(class, "Model") ||
           slice_ends_with(class, "ForMaskedLM") || slice_ends_with(class, "ForPreTraining") ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s is not an embedding model", printable(class).text);
}

static bool read_activation(const settings *from, embedding_config *out, bough_error *error) {
    slice name = slice_of("gelu");
    if (!settings_text(from, "hidden_act", &name, error)) return false;
    out->tanh_gelu = slice_is(name, "gelu_new") || slice_is(name, "gelu_pytorch_tanh");
    return out->tanh_gelu || slice_is(name, "gelu") ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "hidden_act \"%s\" is not supported (known: gelu, gelu_new, gelu_pytorch_tanh)",
                printable(name).text);
}

static bool read_json(const settings *from, model_config *config, bough_error *error) {
    slice positions = slice_of("absolute");
    if (!settings_text(from, "position_embedding_type", &positions, error)) return false;
    if (!slice_is(positions, "absolute"))
        return FAIL(error, BOUGH_UNSUPPORTED, "position_embedding_type \"%s\" is not supported",
                    printable(positions).text);
    if (json_flag(json_get(from->object, "is_decoder"), false))
        return FAIL(error, BOUGH_UNSUPPORTED, "is_decoder true is not supported");
    return read_activation(from, &config->embedding, error) &&
           settings_float(from, "layer_norm_eps", 0, 1, &config->norm_epsilon, error);
}

/* GGUF does not say which GELU to use, so the exact one is assumed, as in the original BERT. */
static bool read_metadata(const settings *from, model_config *config, bough_error *error) {
    static const pooling_kind kinds[] = {POOLING_MEAN, POOLING_MEAN, POOLING_FIRST, POOLING_LAST};
    int number = 0;
    if (!settings_integer(from, "pooling_type", 0, (int)COUNT_OF(kinds) - 1, &number, error))
        return false;
    config->embedding.pooling = kinds[number];
    return settings_expect(from, "attention.causal", 0, error) &&
           settings_float(from, "attention.layer_norm_epsilon", 0, 1, &config->norm_epsilon, error);
}

static bool read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings *from = &source->keys;
    (void)layout;
    config->embedding = (embedding_config){POOLING_MEAN, config->context};
    if (config->context < LEAST_POSITIONS || config->context > MAX_POSITIONS)
        return FAIL(error, BOUGH_INVALID,
                    "it has %d positions; an embedding model may have %d to %d", config->context,
                    LEAST_POSITIONS, MAX_POSITIONS);
    if (config->kv_heads != config->heads || config->heads * config->head_size != config->hidden)
        return FAIL(error, BOUGH_INVALID, "%d heads of size %d do not divide a hidden size of %d",
                    config->kv_heads, config->head_size, config->hidden);
    return (from->metadata ? read_metadata : read_json)(from, config, error);
}

static void norm_residual(builder *build, const char *name) {
    emit_layer_norm(build, name, BUFFER_RESIDUAL, BUFFER_RESIDUAL, build->config->norm_epsilon);
}

static void build_bert(builder *build) {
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
        emit_self_attention(build, "", NULL, "attn_output", 0, (encoder_attend_step){0});
        norm_residual(build, "attn_output_norm");
        emit_activated(build, "ffn_up", BUFFER_RESIDUAL, BUFFER_INNER,
                       config->embedding.tanh_gelu ? ACTIVATE_GELU_TANH : ACTIVATE_GELU);
        emit_output(build, "ffn_down", BUFFER_INNER, BUFFER_RESIDUAL);
        norm_residual(build, "layer_output_norm");
    }
}

const model_family BERT = {
    .gguf_name = "bert",
    .hf_name = "bert",
    .role = FAMILY_ENCODER,
    .defaults = {.context = 512, .norm_epsilon = 1e-12F},
    .tensors = {MODEL_TENSORS, LAYER_TENSORS, .layer_prefix = "encoder.layer.", .wrapper = "bert.",
                .ignored = PRETRAINING_HEADS},
    .check_class = check_class,
    .read_config = read_config,
    .build = build_bert,
};

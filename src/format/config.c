#include "format/config.h"

#include "base/numbers.h"
#include "format/rope.h"
#include "format/shown.h"

#include <limits.h>
#include <stdio.h>

enum { MAX_HEADS = 1024, MAX_WIDTH = 1 << 18, MAX_VOCABULARY = 1 << 21 };

/* A size whose field is still 0 when it is read must be in the file, unless it can be derived. */
static const struct {
    const char *json_key, *gguf_key;
    size_t field;
    int limit;
    bool derived;
} SIZES[] = {
    {"num_hidden_layers", "block_count", offsetof(model_config, layers), MAX_LAYERS},
    {"hidden_size", "embedding_length", offsetof(model_config, hidden), MAX_WIDTH},
    {"intermediate_size", "feed_forward_length", offsetof(model_config, feed_forward), MAX_WIDTH},
    {"num_attention_heads", "attention.head_count", offsetof(model_config, heads), MAX_HEADS},
    {"num_key_value_heads", "attention.head_count_kv", offsetof(model_config, kv_heads), MAX_HEADS,
     true},
    {"head_dim", "attention.key_length", offsetof(model_config, head_size), MAX_HEAD_SIZE, true},
    {"vocab_size", "vocab_size", offsetof(model_config, vocabulary), MAX_VOCABULARY},
    {"max_position_embeddings", "context_length", offsetof(model_config, context), MAX_CONTEXT},
};

static bool read_sizes(const settings *from, const family *kind, model_config *out,
                       bough_error *error) {
    snprintf(out->architecture, sizeof out->architecture, "%s", kind->architecture);
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        const char *key = from->metadata ? SIZES[i].gguf_key : SIZES[i].json_key;
        int *size = (int *)((char *)out + SIZES[i].field);
        if (*size == 0 && !SIZES[i].derived && !settings_require(from, key, error)) return false;
        if (!settings_integer(from, key, 1, SIZES[i].limit, size, error)) return false;
    }
    INVARIANT(out->heads > 0);
    if (out->kv_heads == 0) out->kv_heads = out->heads;
    if (out->head_size == 0) out->head_size = out->hidden / out->heads;
    if (out->heads % out->kv_heads)
        return FAIL(error, BOUGH_INVALID, "%d attention heads cannot share %d key/value heads",
                    out->heads, out->kv_heads);
    if (out->head_size < 2 || out->head_size > MAX_HEAD_SIZE || out->head_size % 2)
        return FAIL(error, BOUGH_INVALID, "the head size is %d; it must be even, from 2 to %d",
                    out->head_size, MAX_HEAD_SIZE);
    return true;
}

/* A window as long as the context hides nothing. */
static bool check_window(const settings *from, const char *key, int window, int context,
                         bough_error *error) {
    if (!settings_integer(from, key, 0, INT_MAX, &window, error)) return false;
    return window == 0 || window >= context ||
           FAIL(error, BOUGH_UNSUPPORTED, "sliding-window attention is not supported (%s is %d)",
                key, window);
}

/* ---- config.json ---- */

/* Qwen's configs name a window even when no layer uses it. */
static bool check_layer_types(const settings *from, const model_config *config,
                              bough_error *error) {
    const json *types = json_get(from->object, "layer_types");
    for (size_t i = 0; i < json_count(types); i++) {
        slice type = json_string(json_at(types, i));
        if (!slice_is(type, "full_attention"))
            return FAIL(error, BOUGH_UNSUPPORTED, "layer_types: \"%s\" is not supported",
                        shown(type).text);
    }
    bool sliding = false;
    int first_sliding = 28; /* this and the window of 4096 are transformers' defaults */
    if (!settings_flag(from, "use_sliding_window", &sliding, error) ||
        !settings_integer(from, "max_window_layers", 0, INT_MAX, &first_sliding, error))
        return false;
    return types || !sliding || first_sliding >= config->layers ||
           check_window(from, "sliding_window", 4096, config->context, error);
}

static bool check_features(const settings *from, bough_error *error) {
    static const char *const experts[] = {"num_experts", "num_local_experts", "n_routed_experts"};
    static const char *const packs[] = {"quantization_config", "quantization"};
    for (size_t i = 0; i < COUNT_OF(experts); i++)
        if (!settings_expect(from, experts[i], 0, error)) return false;
    for (size_t i = 0; i < COUNT_OF(packs); i++)
        if (settings_has(from, packs[i]))
            return FAIL(error, BOUGH_UNSUPPORTED,
                        "safetensors with a %s are not supported; use the original weights or a "
                        "GGUF file",
                        packs[i]);
    slice activation = slice_of("silu");
    bool causal = true;
    if (!settings_text(from, "hidden_act", &activation, error) ||
        !settings_flag(from, "is_causal", &causal, error))
        return false;
    if (!slice_is(activation, "silu") && !slice_is(activation, "swish"))
        return FAIL(error, BOUGH_UNSUPPORTED, "hidden_act \"%s\" is not supported (known: silu)",
                    shown(activation).text);
    if (!causal) return FAIL(error, BOUGH_UNSUPPORTED, "is_causal false is not supported");
    slice head = json_string(json_at(json_get(from->object, "architectures"), 0));
    return head.length == 0 || slice_ends_with(head, "ForCausalLM") ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s is not a model that generates text",
                shown(head).text);
}

static const family *read_family(const settings *from, const char *key, bough_error *error) {
    slice name = {0};
    if (!settings_require(from, key, error) || !settings_text(from, key, &name, error)) return NULL;
    return family_find(name, !from->metadata, error);
}

bool config_from_json(const json *root, model_config *out, bool *tied, bough_error *error) {
    const settings from = {root};
    const family *kind = read_family(&from, "model_type", error);
    if (!kind) return false;
    *out = (model_config){
        .context = kind->context, .head_size = kind->head_size, .norm_epsilon = 1e-6F};
    *tied = false;
    return check_features(&from, error) && read_sizes(&from, kind, out, error) &&
           settings_float(&from, "rms_norm_eps", 0, 1, &out->norm_epsilon, error) &&
           settings_flag(&from, "tie_word_embeddings", tied, error) &&
           rope_from_json(root, out, error) && check_layer_types(&from, out, error);
}

/* ---- GGUF ---- */

const family *config_gguf_family(const gguf *metadata, bough_error *error) {
    const settings general = {.metadata = metadata, .prefix = "general"};
    const family *kind = read_family(&general, "architecture", error);
    if (!kind) return NULL;
    const settings from = {.metadata = metadata, .prefix = kind->architecture};
    bool ok = settings_expect(&from, "expert_count", 0, error) &&
              settings_expect(&from, "attention.causal", 1, error);
    return ok ? kind : NULL;
}

bool config_from_gguf(const gguf *metadata, const family *kind, const store *stored,
                      model_config *out, bough_error *error) {
    const settings from = {.metadata = metadata, .prefix = kind->architecture};
    const char *epsilon = "attention.layer_norm_rms_epsilon";
    /* Few files state the vocabulary's size. */
    const tensor_source *table = store_find(stored, "token_embd.weight");
    size_t tokens =
        table ? (size_t)table->rows : gguf_count(gguf_find(metadata, "tokenizer.ggml.tokens"));
    if (tokens > MAX_VOCABULARY)
        return FAIL(error, BOUGH_INVALID, "a vocabulary of %zu tokens; the limit is %d", tokens,
                    MAX_VOCABULARY);
    *out = (model_config){.vocabulary = (int)tokens};
    return read_sizes(&from, kind, out, error) && settings_require(&from, epsilon, error) &&
           settings_float(&from, epsilon, 0, 1, &out->norm_epsilon, error) &&
           settings_expect(&from, "attention.value_length", out->head_size, error) &&
           rope_from_gguf(&from, store_find(stored, "rope_freqs.weight"), out, error) &&
           check_window(&from, "attention.sliding_window", 0, out->context, error);
}

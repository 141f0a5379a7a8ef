#include "checkpoint/config/config.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/config/bert.h"
#include "checkpoint/config/design.h"
#include "checkpoint/config/drafter.h"
#include "checkpoint/config/rope.h"
#include "checkpoint/formats/mlx.h"

#include <stdio.h>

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
        if (size == &out->feed_forward && kind->has_experts) continue;
        bool optional = SIZES[i].derived || (size == &out->vocabulary && kind == &FAMILY_DFLASH);
        if (*size == 0 && !optional && !settings_require(from, key, error)) return false;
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

static const family *read_family(const settings *from, const char *key, bough_error *error) {
    slice name = {0};
    if (!settings_require(from, key, error) || !settings_text(from, key, &name, error)) return NULL;
    if (from->metadata && slice_is(name, FAMILY_DFLASH.architecture)) return &FAMILY_DFLASH;
    return family_find(name, !from->metadata, error);
}

/* ---- config.json ---- */

/* The text model's settings: in text_config, or at the top where there is none. */
static const family *find_text_model(const settings *top, settings *text, bough_error *error) {
    *text = (settings){json_get(top->object, "text_config"), .prefix = "text_config"};
    bool is_nested = json_kind_of(text->object) == JSON_OBJECT;
    if (!is_nested) *text = *top;
    /* MiniCPM-V wraps another family's text model, which its text_config names. */
    bool wraps = slice_is(json_string(json_get(top->object, "model_type")), "minicpmv4_7");
    return read_family(wraps && is_nested ? text : top, "model_type", error);
}

static bool check_activation(const settings *from, const family *kind, bough_error *error) {
    const char *key = kind->design == DESIGN_MUSE ? "hidden_activation" : "hidden_act";
    slice activation = slice_of("silu");
    if (!settings_text(from, key, &activation, error)) return false;
    return slice_is(activation, "silu") || slice_is(activation, "swish") ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s \"%s\" is not supported (known: silu)", key,
                printable(activation).text);
}

static bool check_features(const settings *from, const family *kind, bough_error *error) {
    static const char *const experts[] = {"num_experts", "num_local_experts", "n_routed_experts"};
    for (size_t i = 0; !kind->has_experts && i < COUNT_OF(experts); i++)
        if (!settings_expect(from, experts[i], 0, error)) return false;
    return settings_expect_flag(from, "is_causal", error);
}

static bool check_class(const json *root, bough_error *error) {
    slice head = json_string(json_at(json_get(root, "architectures"), 0));
    return head.length == 0 || slice_ends_with(head, "ForCausalLM") ||
           slice_ends_with(head, "ForConditionalGeneration") ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s is not a model that generates text",
                printable(head).text);
}

/* transformers obeys the top-level tie_word_embeddings. MLX obeys the one in text_config, and does
 * not store a tied head. */
static bool read_tying(const settings *top, const settings *text, model_layout *layout,
                       bough_error *error) {
    if (!settings_flag(text, "tie_word_embeddings", &layout->tied, error)) return false;
    layout->may_tie = layout->tied;
    if (!settings_flag(top, "tie_word_embeddings", &layout->tied, error)) return false;
    layout->may_tie |= layout->tied;
    return true;
}

bool config_from_json(const json *root, model_config *out, model_layout *layout,
                      bough_error *error) {
    const settings top = {root};
    settings text;
    bool drafts = drafter_find_backbone(root, &text);
    const family *kind = drafts ? &FAMILY_DFLASH : find_text_model(&top, &text, error);
    if (!kind) return false;
    *layout = (model_layout){kind, .in_folder = true};
    *out = (model_config){.context = kind->context,
                          .head_size = kind->head_size,
                          .norm_epsilon = kind->design == DESIGN_MUSE ? 1e-5F : 1e-6F};
    if (kind->design == DESIGN_BERT) {
        layout->may_tie = true;
        return read_sizes(&text, kind, out, error) && bert_read_settings(&text, out, error);
    }
    bool ok = drafts ? drafter_check_class(root, error)
                     : check_class(root, error) && check_features(&text, kind, error);
    return ok && mlx_read_config(root, &layout->packed, error) &&
           check_activation(&text, kind, error) && read_sizes(&text, kind, out, error) &&
           settings_float(&text, "rms_norm_eps", 0, 1, &out->norm_epsilon, error) &&
           read_tying(&top, &text, layout, error) &&
           rope_from_json(text.object, kind->design, out, error) &&
           design_read(&text, NULL, out, layout, error) &&
           (!drafts || drafter_from_json(root, out, error));
}

/* ---- GGUF ---- */

const family *config_gguf_family(const gguf *metadata, bough_error *error) {
    const settings general = {.metadata = metadata, .prefix = "general"};
    const family *kind = read_family(&general, "architecture", error);
    if (!kind) return NULL;
    const settings from = {.metadata = metadata, .prefix = kind->architecture};
    bool ok = (kind->has_experts || settings_expect(&from, "expert_count", 0, error)) &&
              (kind->design & (DESIGN_DFLASH | DESIGN_BERT) ||
               settings_expect(&from, "attention.causal", 1, error));
    return ok ? kind : NULL;
}

bool config_from_gguf(const gguf *metadata, const family *kind, const tensor_index *stored,
                      model_config *out, model_layout *layout, bough_error *error) {
    const settings from = {.metadata = metadata, .prefix = kind->architecture};
    const char *epsilon = "attention.layer_norm_rms_epsilon";
    /* Few files state the vocabulary's size. */
    const stored_tensor *table = tensor_index_find(stored, "token_embd.weight");
    size_t tokens =
        table ? (size_t)table->rows : gguf_count(gguf_find(metadata, "tokenizer.ggml.tokens"));
    if (tokens > MAX_VOCABULARY)
        return FAIL(error, BOUGH_INVALID, "a vocabulary of %zu tokens; the limit is %d", tokens,
                    MAX_VOCABULARY);
    *out = (model_config){.vocabulary = (int)tokens};
    *layout = (model_layout){kind, .may_tie = true};
    if (!read_sizes(&from, kind, out, error)) return false;
    if (kind->design == DESIGN_BERT) return bert_read_settings(&from, out, error);
    return settings_require(&from, epsilon, error) &&
           settings_float(&from, epsilon, 0, 1, &out->norm_epsilon, error) &&
           settings_expect(&from, "attention.value_length", out->head_size, error) &&
           rope_from_gguf(&from, kind->design, tensor_index_find(stored, "rope_freqs.weight"), out,
                          error) &&
           design_read(&from, stored, out, layout, error) &&
           (kind != &FAMILY_DFLASH || drafter_from_gguf(&from, stored, out, error));
}

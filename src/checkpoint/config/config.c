#include "checkpoint/config/config.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/formats/mlx.h"
#include "checkpoint/tower/tower_config.h"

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

static bool read_sizes(const settings *from, model_config *out, bough_error *error) {
    const model_family *family = out->family;
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        const char *key = settings_key(from, SIZES[i].json_key, SIZES[i].gguf_key);
        int *size = (int *)((char *)out + SIZES[i].field);
        if (size == &out->feed_forward && family->has_experts) continue;
        bool optional =
            SIZES[i].derived || (size == &out->vocabulary && family->role == FAMILY_DRAFTER);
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

/* Looks the key's value up as a model_type or as an architecture. The error lists the models that
 * can be run. */
static const model_family *read_family(const family_registry *known, const settings *from,
                                       const char *key, bough_error *error) {
    slice name = {0};
    if (!settings_require(from, key, error) || !settings_text(from, key, &name, error)) return NULL;
    slice stem = name;
    if (!from->metadata && slice_ends_with(name, "_text")) stem.length -= strlen("_text");
    buffer names = {0};
    const model_family *found = NULL;
    for (const model_family *const *each = known->families; *each; each++) {
        const char *own = settings_key(from, (*each)->hf_name, (*each)->gguf_name);
        if (own && slice_is(stem, own)) found = *each;
        if ((*each)->role != FAMILY_DRAFTER)
            buffer_format(&names, "%s%s", each == known->families ? "" : ", ", own);
    }
    if (!found)
        error_set(error, BOUGH_UNSUPPORTED, "the architecture \"%s\" is not supported (known: %s)",
                  printable(name).text, buffer_view(&names).data);
    buffer_free(&names);
    return found;
}

/* ---- config.json ---- */

/* The text model's settings: in text_config, or at the top where there is none. */
static const model_family *find_text_model(const family_registry *known, const settings *top,
                                           const tower_family *tower, settings *text,
                                           bough_error *error) {
    for (const model_family *const *each = known->families; *each; each++)
        if ((*each)->recognise && (*each)->recognise(top->object, text)) return *each;
    *text = (settings){json_get(top->object, "text_config"), .prefix = "text_config"};
    bool is_nested = json_kind_of(text->object) == JSON_OBJECT;
    if (!is_nested) *text = *top;
    bool wraps = tower && tower->text.named_inside;
    return read_family(known, wraps && is_nested ? text : top, "model_type", error);
}

static bool check_activation(const settings *from, const model_family *family, bough_error *error) {
    const char *key = family->activation_key ? family->activation_key : "hidden_act";
    slice activation = slice_of("silu");
    if (!settings_text(from, key, &activation, error)) return false;
    return slice_is(activation, "silu") || slice_is(activation, "swish") ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s \"%s\" is not supported (known: silu)", key,
                printable(activation).text);
}

static bool check_decoder(const config_source *source, const model_family *family,
                          bough_error *error) {
    static const char *const experts[] = {"num_experts", "num_local_experts", "n_routed_experts"};
    slice class = config_class(source->root);
    if (class.length && !slice_ends_with(class, "ForCausalLM") &&
        !slice_ends_with(class, "ForConditionalGeneration"))
        return FAIL(error, BOUGH_UNSUPPORTED, "%s is not a model that generates text",
                    printable(class).text);
    for (size_t i = 0; !family->has_experts && i < COUNT_OF(experts); i++)
        if (!settings_expect(&source->keys, experts[i], 0, error)) return false;
    return settings_expect_flag(&source->keys, "is_causal", error);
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

bool config_from_json(const family_registry *known, const json *root, model_config *out,
                      model_layout *layout, bough_error *error) {
    const settings top = {root};
    config_source source = {.root = root};
    const settings *text = &source.keys;
    const tower_family *tower = tower_for_model_type(known, root);
    const model_family *family = find_text_model(known, &top, tower, &source.keys, error);
    if (!family) return false;
    *layout = (model_layout){.in_folder = true, .tied = family->defaults.tied, .tower = tower};
    *out = (model_config){.family = family,
                          .architecture = family->gguf_name,
                          .context = family->defaults.context,
                          .heads = tower ? tower->text.heads : 0,
                          .head_size = family->defaults.head_size,
                          .norm_epsilon = family->defaults.norm_epsilon};
    if (!(family->check_class ? family->check_class(root, error)
                              : check_decoder(&source, family, error)))
        return false;
    if (family->role == FAMILY_ENCODER) {
        layout->may_tie = true;
        return read_sizes(text, out, error) && family->read_config(&source, out, layout, error);
    }
    return mlx_read_config(root, &layout->packed, error) && check_activation(text, family, error) &&
           read_sizes(text, out, error) &&
           settings_float(text, "rms_norm_eps", 0, 1, &out->norm_epsilon, error) &&
           read_tying(&top, text, layout, error) &&
           rope_from_json(text->object, &family->rope, out, error) &&
           family->read_config(&source, out, layout, error);
}

/* ---- GGUF ---- */

const model_family *config_gguf_family(const family_registry *known, const gguf *metadata,
                                       bough_error *error) {
    const settings general = {.metadata = metadata, .prefix = "general"};
    const model_family *family = read_family(known, &general, "architecture", error);
    if (!family) return NULL;
    const settings from = {.metadata = metadata, .prefix = family->gguf_name};
    bool ok =
        (family->has_experts || settings_expect(&from, "expert_count", 0, error)) &&
        (family->role != FAMILY_DECODER || settings_expect(&from, "attention.causal", 1, error));
    return ok ? family : NULL;
}

bool config_from_gguf(const gguf *metadata, const model_family *family, const tensor_index *stored,
                      model_config *out, model_layout *layout, bough_error *error) {
    const config_source source = {{.metadata = metadata, .prefix = family->gguf_name},
                                  .stored = stored};
    const settings *from = &source.keys;
    const char *epsilon = "attention.layer_norm_rms_epsilon";
    /* Few files state the vocabulary's size. */
    const stored_tensor *table = tensor_index_find(stored, "token_embd.weight");
    size_t tokens =
        table ? (size_t)table->rows : gguf_count(gguf_find(metadata, "tokenizer.ggml.tokens"));
    if (tokens > MAX_VOCABULARY)
        return FAIL(error, BOUGH_INVALID, "a vocabulary of %zu tokens; the limit is %d", tokens,
                    MAX_VOCABULARY);
    *out = (model_config){.family = family,
                          .architecture = family->gguf_name,
                          .vocabulary = (int)tokens,
                          .norm_epsilon = family->defaults.norm_epsilon};
    *layout = (model_layout){.may_tie = true};
    if (!read_sizes(from, out, error)) return false;
    if (family->role == FAMILY_ENCODER) return family->read_config(&source, out, layout, error);
    return settings_require(from, epsilon, error) &&
           settings_float(from, epsilon, 0, 1, &out->norm_epsilon, error) &&
           settings_expect(from, "attention.value_length", out->head_size, error) &&
           rope_from_gguf(from, &family->rope, tensor_index_find(stored, "rope_freqs.weight"), out,
                          error) &&
           family->read_config(&source, out, layout, error);
}

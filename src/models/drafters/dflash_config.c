#include "models/drafters/dflash_config.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/config/layers.h"
#include "models/registry.h"

enum { MAX_BLOCK = 1024, MAX_DRAFT_RANK = 4096 };

/* ---- What both formats share ---- */

/* A key is looked for in `own` first. In GGUF the two are the same. */
typedef struct {
    settings own, top;
} draft_settings;

static const settings *holder(const draft_settings *from, const char *key) {
    return settings_has(&from->own, key) ? &from->own : &from->top;
}

static bool read_integer(const draft_settings *from, const char *key, int low, int high, int *value,
                         bough_error *error) {
    return settings_integer(holder(from, key), key, low, high, value, error);
}

static bool require_integer(const draft_settings *from, const char *key, int low, int high,
                            int *value, bough_error *error) {
    return settings_require(holder(from, key), key, error) &&
           read_integer(from, key, low, high, value, error);
}

static bool read_flag(const draft_settings *from, const char *key, bool *value,
                      bough_error *error) {
    return settings_flag(holder(from, key), key, value, error);
}

static bool read_factor(const draft_settings *from, const char *key, float *value,
                        bough_error *error) {
    return settings_float(holder(from, key), key, 0, 1e6, value, error);
}

/* One flag for all layers, if the key is there. */
static bool read_causal(const draft_settings *from, const char *key, draft_config *out,
                        bough_error *error) {
    return read_flag(from, key, &out->causal[LAYER_ATTENTION], error) &&
           read_flag(from, key, &out->causal[LAYER_SLIDING], error);
}

/* Reads which of the target's hidden states the drafter takes. Adding `less` to a number in the
 * list gives the count of layers that precede that hidden state. */
static bool read_target_layers(const draft_settings *from, const char *key, int less,
                               model_config *config, bough_error *error) {
    const settings *place = holder(from, key);
    if (!settings_require(place, key, error)) return false;
    const gguf_value *numbers = settings_in_metadata(place, key);
    const json *list = json_get(place->object, key);
    size_t count = numbers ? gguf_count(numbers) : json_count(list);
    if (count < 1 || count > MAX_TARGET_LAYERS || count * (size_t)config->hidden > MAX_WIDTH)
        return FAIL(error, BOUGH_INVALID,
                    "%s must list from 1 to %d layers, with at most %d values in all", key,
                    MAX_TARGET_LAYERS, MAX_WIDTH);
    for (size_t i = 0; i < count; i++) {
        int64_t id = numbers ? gguf_integer(numbers, i, -2) : json_integer(json_at(list, i), -2);
        if (id < -less || id > MAX_LAYERS)
            return FAIL(error, BOUGH_INVALID, "%s[%zu] is not the number of a layer", key, i);
        config->draft.hidden_state_layers[i] = (int)id + less;
    }
    config->draft.target_layer_count = (int)count;
    return true;
}

static bool read_convolution(const draft_settings *from, model_config *config, bough_error *error) {
    draft_config *out = &config->draft;
    if (!read_integer(from, "conv_kernel_size", 0, MAX_CONV_WIDTH, &out->conv_taps, error))
        return false;
    if (!out->conv_taps) return true;
    return require_integer(from, "conv_group_size", 1, MAX_WIDTH, &out->conv_group, error) &&
           (config->hidden % out->conv_group == 0 ||
            FAIL(error, BOUGH_INVALID, "conv_group_size %d does not divide the hidden size %d",
                 out->conv_group, config->hidden));
}

static bool read_block(const draft_settings *from, model_config *config, bough_error *error) {
    draft_config *out = &config->draft;
    out->kind = NETWORK_BLOCK;
    if (!read_flag(from, "sample_from_anchor", &out->from_anchor, error) ||
        !require_integer(from, "block_size", out->from_anchor ? 1 : 2, MAX_BLOCK, &out->block,
                         error) ||
        !read_factor(from, "final_logit_softcapping", &config->logit_cap, error) ||
        !read_convolution(from, config, error) ||
        !read_integer(from, "selector_rank", 0, MAX_DRAFT_RANK, &out->selector_rank, error))
        return false;
    if (out->selector_rank && out->markov_rank)
        return FAIL(error, BOUGH_UNSUPPORTED, "a selector beside a Markov head is not supported");
    return !out->selector_rank ||
           require_integer(from, "selector_top_k", 1, MAX_TOP_K, &out->selector_top, error);
}

/* ---- config.json ---- */

static const char METHOD[] = "speculators_model_type";

static const char *class_of(const json *root) {
    slice name = config_class(root);
    return name.length ? name.data : "";
}

static bool is_two_way_class(const json *root) {
    for (const model_family *const *each = FAMILIES.families; *each; each++)
        if ((*each)->two_way_drafter && slice_is(config_class(root), (*each)->two_way_drafter))
            return true;
    return false;
}

bool dflash_recognise(const json *root, settings *backbone) {
    const char *nest = "transformer_layer_config", *class = class_of(root);
    *backbone =
        json_get(root, nest) ? (settings){json_get(root, nest), .prefix = nest} : (settings){root};
    return json_get(root, "dflash_config") || json_get(root, METHOD) || strstr(class, "DFlash") ||
           strstr(class, "DSpark") || is_two_way_class(root);
}

static draft_settings settings_in(const json *root) {
    return (draft_settings){{json_get(root, "dflash_config"), .prefix = "dflash_config"}, {root}};
}

static bool refuse_choice(const char *key, slice name, const char *known, bough_error *error) {
    return FAIL(error, BOUGH_UNSUPPORTED, "%s \"%s\" is not supported (known: %s)", key,
                printable(name).text, known);
}

static bool expect_text(const draft_settings *from, const char *key, const char *known,
                        bough_error *error) {
    slice name = slice_of(known);
    return settings_text(holder(from, key), key, &name, error) &&
           (slice_is(name, known) || refuse_choice(key, name, known, error));
}

bool dflash_check_class(const json *root, bough_error *error) {
    const draft_settings from = settings_in(root);
    const char *pairing = "rope_is_neox_style";
    slice method = slice_of("dflash");
    if (!settings_text(&from.top, METHOD, &method, error)) return false;
    if (!slice_is(method, "dflash") && !slice_is(method, "dflash2") && !slice_is(method, "dspark"))
        return refuse_choice(METHOD, method, "dflash, dflash2, dspark", error);
    return expect_text(&from, "projector_type", "dspark", error) &&
           expect_text(&from, "markov_head_type", "vanilla", error) &&
           settings_expect_flag(holder(&from, pairing), pairing, error);
}

static bool read_speculators(const draft_settings *from, model_config *config, bough_error *error) {
    draft_config *out = &config->draft;
    bool two_way = slice_is(json_string(json_get(from->top.object, METHOD)), "dflash2");
    bool ok = read_flag(from, "sliding_window_non_causal", &two_way, error);
    out->causal[LAYER_SLIDING] = !two_way;
    return ok && read_target_layers(from, "aux_hidden_state_layer_ids", 0, config, error);
}

/* use_swa is how vLLM says, without layer_types, that every layer has bidirectional sliding-window
 * attention. */
static bool read_use_swa(const draft_settings *from, model_config *config, bough_error *error) {
    bool slides = false;
    if (!read_flag(from, "use_swa", &slides, error)) return false;
    if (!slides || config->window) return true;
    memset(config->layer_kinds, LAYER_SLIDING, (size_t)config->layers);
    config->draft.causal[LAYER_SLIDING] = false;
    const char *key = "swa_window_size";
    return require_integer(from, settings_has(holder(from, key), key) ? key : "sliding_window", 1,
                           MAX_CONTEXT, &config->window, error);
}

static bool read_json(const json *root, model_config *config, bough_error *error) {
    const draft_settings from = settings_in(root);
    draft_config *out = &config->draft;
    bool two_way = is_two_way_class(root);
    if (two_way && config->window) config->window++;
    out->causal[LAYER_SLIDING] = !two_way;
    if (!read_integer(&from, "markov_rank", 0, MAX_DRAFT_RANK, &out->markov_rank, error))
        return false;
    out->from_anchor = out->markov_rank || strstr(class_of(root), "DSpark");
    return (json_get(root, METHOD)
                ? read_speculators(&from, config, error)
                : read_target_layers(&from, "target_layer_ids", 1, config, error)) &&
           read_use_swa(&from, config, error) && read_causal(&from, "is_causal", out, error) &&
           read_causal(&from, "causal", out, error) &&
           read_integer(&from, "num_target_layers", 1, MAX_LAYERS, &out->target_layers, error) &&
           require_integer(&from, "mask_token_id", 0, INT32_MAX, &out->mask_token, error) &&
           read_factor(&from, "input_embedding_scale", &config->embedding_scale, error) &&
           read_factor(&from, "output_multiplier", &config->logit_scale, error) &&
           read_block(&from, config, error);
}

/* ---- GGUF ---- */

static bool read_gguf(const settings *keys, const tensor_index *stored, model_config *config,
                      bough_error *error) {
    const draft_settings from = {*keys, *keys};
    const settings tokenizer = {.metadata = keys->metadata, .prefix = "tokenizer.ggml"};
    draft_config *out = &config->draft;
    const stored_tensor *markov = tensor_index_find(stored, "markov_w1.weight");
    if (markov && markov->columns > MAX_DRAFT_RANK)
        return FAIL(error, BOUGH_INVALID, "the Markov head's rank is over the limit of %d",
                    MAX_DRAFT_RANK);
    out->markov_rank = markov ? (int)markov->columns : 0;
    out->from_anchor = markov != NULL;
    out->causal[LAYER_SLIDING] = true;
    out->causal_unknown = !settings_has(keys, "attention.causal");
    return settings_expect(keys, "hyper_connection.count", 0, error) &&
           read_target_layers(&from, "target_layers", 0, config, error) &&
           read_causal(&from, "attention.causal", out, error) &&
           require_integer(&(draft_settings){tokenizer, tokenizer}, "mask_token_id", 0, INT32_MAX,
                           &out->mask_token, error) &&
           read_factor(&from, "embedding_scale", &config->embedding_scale, error) &&
           read_factor(&from, "logit_scale", &config->logit_scale, error) &&
           read_block(&from, config, error);
}

/* ---- Either format ---- */

static bool read_layers(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    const settings *from = &source->keys;
    const char *window = settings_key(from, "sliding_window", "attention.sliding_window");
    if (!layers_read_types(from, LAYER_SLIDING, config, error) ||
        !layers_read_flags(from, "attention.sliding_window_pattern", LAYER_SLIDING, config, error))
        return false;
    if (!memchr(config->layer_kinds, LAYER_SLIDING, (size_t)config->layers))
        return from->metadata || layers_read_full_attention(source, config, layout, error);
    return settings_require(from, window, error) &&
           settings_integer(from, window, 1, MAX_CONTEXT, &config->window, error);
}

bool dflash_read_config(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error) {
    return read_layers(source, config, layout, error) &&
           (source->root ? read_json(source->root, config, error)
                         : read_gguf(&source->keys, source->stored, config, error));
}

void dflash_fit_target(model_config *config, const model_family *target) {
    if (!config->draft.causal_unknown || !target->two_way_drafter) return;
    config->draft.causal[LAYER_SLIDING] = false;
    config->window++;
}

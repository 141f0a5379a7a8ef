#include "checkpoint/config/design.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/config/rope.h"

#include <limits.h>
#include <stdio.h>

enum { MAX_EXPERTS = 4096, USUAL_PERIOD = 4 };

static const char *key_of(const settings *from, const char *json_key, const char *gguf_key) {
    return from->metadata ? gguf_key : json_key;
}

typedef struct {
    const char *json_key, *gguf_key;
    int low, high;
    int *value;
} required_size;

static bool read_required(const settings *from, const required_size *sizes, size_t count,
                          bough_error *error) {
    for (const required_size *size = sizes; size < sizes + count; size++) {
        const char *key = key_of(from, size->json_key, size->gguf_key);
        if (!settings_require(from, key, error) ||
            !settings_integer(from, key, size->low, size->high, size->value, error))
            return false;
    }
    return true;
}

/* ---- Kinds of layer. A design has plain attention, and at most one `other` kind. ---- */

static void repeat_kinds(model_config *config, layer_kind other, int period, int first_plain) {
    for (int i = 0; i < config->layers; i++)
        config->layer_kinds[i] = period > 0 && i % period == first_plain ? LAYER_ATTENTION : other;
}

static bool check_layer_count(const char *key, size_t count, const model_config *config,
                              bough_error *error) {
    return count >= (size_t)config->layers ||
           FAIL(error, BOUGH_INVALID, "%s has %zu items for %d layers", key, count, config->layers);
}

static bool read_layer_types(const settings *from, layer_kind other, model_config *config,
                             bough_error *error) {
    static const char *const names[] = {[LAYER_ATTENTION] = "full_attention",
                                        [LAYER_SLIDING] = "sliding_attention",
                                        [LAYER_RECURRENT] = "linear_attention"};
    const json *types = json_get(from->object, "layer_types");
    if (!types) return true;
    if (other != LAYER_ATTENTION &&
        !check_layer_count("layer_types", json_count(types), config, error))
        return false;
    for (size_t i = 0; i < MIN(json_count(types), (size_t)config->layers); i++) {
        slice type = json_string(json_at(types, i));
        config->layer_kinds[i] = slice_is(type, names[other]) ? other : LAYER_ATTENTION;
        if (!slice_is(type, names[config->layer_kinds[i]]))
            return FAIL(error, BOUGH_UNSUPPORTED, "layer_types: \"%s\" is not supported in %s",
                        printable(type).text, config->architecture);
    }
    return true;
}

/* GGUF's list of flags, true for each layer of the other kind. */
static bool read_layer_flags(const settings *from, const char *key, layer_kind other,
                             model_config *config, bough_error *error) {
    const gguf_value *flags = settings_in_metadata(from, key);
    if (!flags) return true;
    if (!check_layer_count(key, gguf_count(flags), config, error)) return false;
    for (int i = 0; i < config->layers; i++) {
        int64_t flag = gguf_integer(flags, (size_t)i, -1);
        if (flag != 0 && flag != 1)
            return FAIL(error, BOUGH_INVALID, "%s must hold true or false for each layer", key);
        config->layer_kinds[i] = flag ? other : LAYER_ATTENTION;
    }
    return true;
}

/* ---- Llama, Qwen2, Qwen3 ---- */

/* A sliding window that covers the whole context masks nothing, so it is accepted. */
static bool refuse_window(const settings *from, const char *key, int window, int context,
                          bough_error *error) {
    if (!settings_integer(from, key, 0, INT_MAX, &window, error)) return false;
    return window == 0 || window >= context ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "sliding-window attention is not supported in this architecture (%s is %d)", key,
                window);
}

/* Qwen's configs name a window even when no layer uses it. */
static bool read_llama(const settings *from, model_config *config, bough_error *error) {
    if (from->metadata)
        return refuse_window(from, "attention.sliding_window", 0, config->context, error);
    bool sliding = false;
    int first_sliding = 28; /* this and the window of 4096 are transformers' defaults */
    if (!read_layer_types(from, LAYER_ATTENTION, config, error) ||
        !settings_flag(from, "use_sliding_window", &sliding, error) ||
        !settings_integer(from, "max_window_layers", 0, INT_MAX, &first_sliding, error))
        return false;
    return settings_has(from, "layer_types") || !sliding || first_sliding >= config->layers ||
           refuse_window(from, "sliding_window", 4096, config->context, error);
}

/* ---- Qwen3.5 ---- */

static bool read_recurrent(const settings *from, recurrent_config *out, bough_error *error) {
    out->tiled = from->metadata != NULL;
    const required_size sizes[] = {
        {"linear_num_key_heads", "ssm.group_count", 1, MAX_HEADS, &out->key_heads},
        {"linear_num_value_heads", "ssm.time_step_rank", 1, MAX_HEADS, &out->value_heads},
        {"linear_key_head_dim", "ssm.state_size", 2, MAX_HEAD_SIZE, &out->key_size},
        {"linear_value_head_dim", "ssm.inner_size", 1, MAX_WIDTH, &out->value_size},
        {"linear_conv_kernel_dim", "ssm.conv_kernel", 2, MAX_CONV_WIDTH, &out->conv_width},
    };
    if (!read_required(from, sizes, COUNT_OF(sizes), error)) return false;
    /* GGUF states the total size of all value heads. */
    int heads = from->metadata ? out->value_heads : 1;
    if (out->value_size % heads || out->value_size / heads > MAX_HEAD_SIZE)
        return FAIL(error, BOUGH_INVALID, "%s must give each value head a size from 1 to %d",
                    key_of(from, sizes[3].json_key, sizes[3].gguf_key), MAX_HEAD_SIZE);
    out->value_size /= heads;
    if (out->value_heads % out->key_heads)
        return FAIL(error, BOUGH_INVALID, "%d DeltaNet value heads cannot share %d key heads",
                    out->value_heads, out->key_heads);
    if (out->key_size % 2)
        return FAIL(error, BOUGH_INVALID, "the DeltaNet key size is %d; it must be even",
                    out->key_size);
    int channels = 2 * out->key_heads * out->key_size + out->value_heads * out->value_size;
    return channels <= MAX_WIDTH ||
           FAIL(error, BOUGH_INVALID, "DeltaNet has %d channels; the limit is %d", channels,
                MAX_WIDTH);
}

static bool read_experts(const settings *from, expert_config *out, bough_error *error) {
    const required_size sizes[] = {
        {"num_experts", "expert_count", 1, MAX_EXPERTS, &out->count},
        {"num_experts_per_tok", "expert_used_count", 1, MAX_USED_EXPERTS, &out->used},
        {"moe_intermediate_size", "expert_feed_forward_length", 1, MAX_WIDTH, &out->width},
        {"shared_expert_intermediate_size", "expert_shared_feed_forward_length", 1, MAX_WIDTH,
         &out->shared_width},
    };
    return read_required(from, sizes, COUNT_OF(sizes), error) &&
           settings_expect_flag(from, "norm_topk_prob", error) &&
           (out->used <= out->count ||
            FAIL(error, BOUGH_INVALID, "a token cannot use %d of %d experts", out->used,
                 out->count));
}

static bool has_tensor(const tensor_index *stored, int block, const char *stem) {
    char name[64];
    snprintf(name, sizeof name, "blk.%d.%s.weight", block, stem);
    return tensor_index_find(stored, name) != NULL;
}

/* block_count includes the MTP layers, even where the file has dropped them. If their number is not
 * stated, a single block left over after whole periods of the layer pattern is taken for an MTP
 * layer, unless it is stored as an ordinary layer. */
static bool set_drafts_apart(const settings *from, const tensor_index *stored, int period,
                             model_config *config, model_layout *layout, bough_error *error) {
    int last = config->layers - 1;
    layout->draft_layers =
        last > 0 && last % period == 0 &&
        (has_tensor(stored, last, "nextn.eh_proj") || !has_tensor(stored, last, "attn_norm"));
    if (!settings_integer(from, "nextn_predict_layers", 0, last, &layout->draft_layers, error))
        return false;
    config->layers -= layout->draft_layers;
    return true;
}

static bool read_qwen35(const settings *from, const tensor_index *stored, model_config *config,
                        model_layout *layout, bough_error *error) {
    int period = USUAL_PERIOD;
    if (!settings_integer(from, "full_attention_interval", 1, INT_MAX, &period, error) ||
        (stored && !set_drafts_apart(from, stored, period, config, layout, error)))
        return false;
    repeat_kinds(config, LAYER_RECURRENT, period, period - 1);
    return read_layer_types(from, LAYER_RECURRENT, config, error) &&
           read_layer_flags(from, "attention.recurrent_layers", LAYER_RECURRENT, config, error) &&
           settings_expect_flag(from, "attn_output_gate", error) &&
           read_recurrent(from, &config->recurrent, error) &&
           (!layout->kind->has_experts || read_experts(from, &config->experts, error));
}

/* ---- Muse Glimmer ---- */

static bool read_gguf_sliding(const settings *from, model_config *config, bough_error *error) {
    const char *key = "attention.sliding_window_pattern";
    if (gguf_count(settings_in_metadata(from, key)) != 1 && settings_has(from, key))
        return read_layer_flags(from, key, LAYER_SLIDING, config, error);
    int period = USUAL_PERIOD;
    if (!settings_integer(from, key, 0, INT_MAX, &period, error)) return false;
    repeat_kinds(config, LAYER_SLIDING, period, period - 1);
    return true;
}

/* transformers counts its default pattern back from the last layer. */
static bool read_json_sliding(const settings *from, model_config *config, bough_error *error) {
    repeat_kinds(config, LAYER_SLIDING, USUAL_PERIOD, (config->layers - 1) % USUAL_PERIOD);
    if (!read_layer_types(from, LAYER_SLIDING, config, error)) return false;
    const json *bases = json_get(from->object, "layer_rope_theta");
    for (int i = 0; bases && i < config->layers; i++)
        if ((json_number(json_at(bases, (size_t)i), 0) != 0) !=
            (config->layer_kinds[i] == LAYER_SLIDING))
            return FAIL(error, BOUGH_UNSUPPORTED,
                        "layer_rope_theta must be 0 in just the layers that do not slide");
    return true;
}

static bool read_muse(const settings *from, model_config *config, model_layout *layout,
                      bough_error *error) {
    const char *window = key_of(from, "sliding_window", "attention.sliding_window");
    const char *scale = key_of(from, "output_multiplier", "logit_scale");
    const char *cap = "final_logit_softcapping";
    /* transformers' defaults. GGUF has no key for the epsilon, and must state the next three. */
    config->post_norm_epsilon = 1e-8F;
    config->window = 2048;
    config->logit_scale = 0.19611613513818404F;
    config->logit_cap = 20;
    layout->query_scale = 3.87F;
    bool ok = from->metadata
                  ? settings_require(from, window, error) && settings_require(from, scale, error) &&
                        settings_require(from, cap, error) && read_gguf_sliding(from, config, error)
                  : read_json_sliding(from, config, error);
    ok = ok && settings_integer(from, window, 1, MAX_CONTEXT, &config->window, error) &&
         settings_float(from, scale, 1e-6, 1e6, &config->logit_scale, error) &&
         settings_float(from, cap, 1e-6, 1e6, &config->logit_cap, error) &&
         settings_float(from, "post_norm_eps", 0, 1, &config->post_norm_epsilon, error) &&
         settings_float(from, "qk_scale_factor", 1e-6, 1e3, &layout->query_scale, error);
    config->window = MIN(config->window, config->context);
    return ok;
}

/* ---- Block drafters ---- */

static bool read_dflash(const settings *from, model_config *config, bough_error *error) {
    const char *window = key_of(from, "sliding_window", "attention.sliding_window");
    if (!read_layer_types(from, LAYER_SLIDING, config, error) ||
        !read_layer_flags(from, "attention.sliding_window_pattern", LAYER_SLIDING, config, error))
        return false;
    if (!memchr(config->layer_kinds, LAYER_SLIDING, (size_t)config->layers))
        return from->metadata || read_llama(from, config, error);
    return settings_require(from, window, error) &&
           settings_integer(from, window, 1, MAX_CONTEXT, &config->window, error);
}

bool design_read(const settings *from, const tensor_index *stored, model_config *config,
                 model_layout *layout, bough_error *error) {
    switch (layout->kind->design) {
    case DESIGN_QWEN35: return read_qwen35(from, stored, config, layout, error);
    case DESIGN_MUSE: return read_muse(from, config, layout, error);
    case DESIGN_DFLASH: return read_dflash(from, config, error);
    default: return read_llama(from, config, error);
    }
}

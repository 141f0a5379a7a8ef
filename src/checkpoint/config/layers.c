#include "checkpoint/config/layers.h"

#include "base/numbers.h"
#include "base/printable.h"

#include <limits.h>

enum { MAX_EXPERTS = 4096 };

typedef struct {
    const char *json_key, *gguf_key;
    int low, high;
    int *value;
} required_size;

static bool read_required(const settings *from, const required_size *sizes, size_t count,
                          bough_error *error) {
    for (const required_size *size = sizes; size < sizes + count; size++) {
        const char *key = settings_key(from, size->json_key, size->gguf_key);
        if (!settings_require(from, key, error) ||
            !settings_integer(from, key, size->low, size->high, size->value, error))
            return false;
    }
    return true;
}

/* ---- Kinds of layer ---- */

void layers_repeat_kinds(model_config *config, layer_kind other, int period, int first_plain) {
    for (int i = 0; i < config->layers; i++)
        config->layer_kinds[i] = period > 0 && i % period == first_plain ? LAYER_ATTENTION : other;
}

bool layers_check_count(const char *key, size_t count, const model_config *config,
                        bough_error *error) {
    return count >= (size_t)config->layers ||
           FAIL(error, BOUGH_INVALID, "%s has %zu items for %d layers", key, count, config->layers);
}

bool layers_read_types(const settings *from, layer_kind other, model_config *config,
                       bough_error *error) {
    static const char *const names[] = {[LAYER_ATTENTION] = "full_attention",
                                        [LAYER_SLIDING] = "sliding_attention",
                                        [LAYER_RECURRENT] = "linear_attention"};
    const json *types = json_get(from->object, "layer_types");
    if (!types) return true;
    if (other != LAYER_ATTENTION &&
        !layers_check_count("layer_types", json_count(types), config, error))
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

bool layers_read_flags(const settings *from, const char *key, layer_kind other,
                       model_config *config, bough_error *error) {
    const gguf_value *flags = settings_in_metadata(from, key);
    if (!flags) return true;
    if (!layers_check_count(key, gguf_count(flags), config, error)) return false;
    for (int i = 0; i < config->layers; i++) {
        int64_t flag = gguf_integer(flags, (size_t)i, -1);
        if (flag != 0 && flag != 1)
            return FAIL(error, BOUGH_INVALID, "%s must hold true or false for each layer", key);
        config->layer_kinds[i] = flag ? other : LAYER_ATTENTION;
    }
    return true;
}

bool layers_refuse_window(const settings *from, const char *key, int window, int context,
                          bough_error *error) {
    if (!settings_integer(from, key, 0, INT_MAX, &window, error)) return false;
    return window == 0 || window >= context ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "sliding-window attention is not supported in this architecture (%s is %d)", key,
                window);
}

/* Qwen's configs name a window even when no layer uses it. */
bool layers_read_full_attention(const config_source *source, model_config *config,
                                model_layout *layout, bough_error *error) {
    (void)layout;
    const settings *from = &source->keys;
    if (from->metadata)
        return layers_refuse_window(from, "attention.sliding_window", 0, config->context, error);
    bool sliding = false;
    int first_sliding = 28; /* this and the window of 4096 are transformers' defaults */
    if (!layers_read_types(from, LAYER_ATTENTION, config, error) ||
        !settings_flag(from, "use_sliding_window", &sliding, error) ||
        !settings_integer(from, "max_window_layers", 0, INT_MAX, &first_sliding, error))
        return false;
    return settings_has(from, "layer_types") || !sliding || first_sliding >= config->layers ||
           layers_refuse_window(from, "sliding_window", 4096, config->context, error);
}

/* ---- DeltaNet and experts ---- */

bool layers_read_deltanet(const settings *from, recurrent_config *out, bough_error *error) {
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
                    settings_key(from, sizes[3].json_key, sizes[3].gguf_key), MAX_HEAD_SIZE);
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

bool layers_read_experts(const settings *from, const expert_keys *keys, expert_config *out,
                         bough_error *error) {
    const required_size sizes[] = {
        {keys->count, "expert_count", 1, MAX_EXPERTS, &out->count},
        {"num_experts_per_tok", "expert_used_count", 1, MAX_USED_EXPERTS, &out->used},
        {keys->width, keys->gguf_width, 1, MAX_WIDTH, &out->width},
        {keys->shared_width, "expert_shared_feed_forward_length", 1, MAX_WIDTH, &out->shared_width},
    };
    return read_required(from, sizes, COUNT_OF(sizes) - !keys->shared_width, error) &&
           (out->used <= out->count ||
            FAIL(error, BOUGH_INVALID, "a token cannot use %d of %d experts", out->used,
                 out->count));
}

#include "format/family.h"

#include "base/numbers.h"
#include "format/shown.h"

#include <stdio.h>

static const family FAMILIES[] = {
    {"llama", "llama", .context = 2048, .gguf_interleaves = true},
    {"qwen2", "qwen2", .context = 32768},
    {"qwen3", "qwen3", .context = 32768, .head_size = 128},
};

/* Names without ".weight" or ".bias". */
typedef struct {
    const char *gguf, *hugging_face;
    tensor_part part;
} name_pair;

static const name_pair MODEL_NAMES[] = {
    {"token_embd", "model.embed_tokens", PART_EMBEDDING},
    {"output_norm", "model.norm"},
    {"output", "lm_head", PART_HEAD},
    {"rope_freqs", "model.rotary_emb.inv_freq", PART_ABSORBED},
};

/* These follow "blk.N." and "model.layers.N.". */
static const name_pair LAYER_NAMES[] = {
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj", PART_QUERY},
    {"attn_k", "self_attn.k_proj", PART_KEY},
    {"attn_v", "self_attn.v_proj", PART_VALUE},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_rot_embd", "self_attn.rotary_emb.inv_freq", PART_ABSORBED},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj", PART_DOWN},
};

const family *family_find(slice name, bool is_model_type, bough_error *error) {
    buffer known = {0};
    const family *found = NULL;
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        const char *own = is_model_type ? FAMILIES[i].model_type : FAMILIES[i].architecture;
        if (slice_is(name, own)) found = &FAMILIES[i];
        buffer_format(&known, "%s%s", i ? ", " : "", own);
    }
    if (!found)
        error_set(error, BOUGH_UNSUPPORTED, "the architecture \"%s\" is not supported (known: %s)",
                  shown(name).text, buffer_view(&known).data);
    buffer_free(&known);
    return found;
}

/* Steps past "PREFIX" "N." and returns N, or returns -1. Each N has one spelling. */
static int take_layer(const char **name, const char *prefix) {
    if (!slice_starts_with(slice_of(*name), prefix)) return -1;
    const char *digits = *name + strlen(prefix);
    size_t length = strspn(digits, "0123456789");
    if (length < 1 || length > 6 || digits[length] != '.' || (length > 1 && *digits == '0'))
        return -1;
    int layer = 0;
    for (size_t i = 0; i < length; i++) layer = 10 * layer + digits[i] - '0';
    *name = digits + length + 1;
    return layer;
}

bool family_identify(const char *name, bool is_hugging_face, tensor_identity *out) {
    int layer = take_layer(&name, is_hugging_face ? "model.layers." : "blk.");
    const name_pair *pairs = layer < 0 ? MODEL_NAMES : LAYER_NAMES;
    size_t count = layer < 0 ? COUNT_OF(MODEL_NAMES) : COUNT_OF(LAYER_NAMES);
    for (const name_pair *pair = pairs; pair < pairs + count; pair++) {
        const char *stem = is_hugging_face ? pair->hugging_face : pair->gguf;
        if (!slice_starts_with(slice_of(name), stem)) continue;
        const char *ending = name + strlen(stem);
        bool is_table = pair->part == PART_ABSORBED && !*ending;
        if (!is_table && strcmp(ending, ".weight") != 0 && strcmp(ending, ".bias") != 0) continue;
        *out = (tensor_identity){.part = pair->part, .layer = layer};
        if (layer < 0)
            snprintf(out->name, sizeof out->name, "%s%s", pair->gguf, ending);
        else
            snprintf(out->name, sizeof out->name, "blk.%d.%s%s", layer, pair->gguf, ending);
        return true;
    }
    return false;
}

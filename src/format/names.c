#include "format/names.h"

#include "base/numbers.h"

#include <stdio.h>

enum {
    LLAMA = DESIGN_LLAMA,
    QWEN35 = DESIGN_QWEN35,
    MUSE = DESIGN_MUSE,
    ALL = LLAMA | QWEN35 | MUSE
};

typedef struct {
    const char *gguf, *folder; /* without ".weight" or ".bias", unless `whole` */
    unsigned designs;
    tensor_part part;
    tensor_input input;
    unsigned centred; /* the designs in which it is */
    bool whole;
} name_pair;

static const name_pair MODEL_NAMES[] = {
    {"token_embd", "embed_tokens", ALL, PART_EMBEDDING},
    {"output_norm", "norm", ALL, .centred = QWEN35},
    {"output", "lm_head", ALL, PART_HEAD},
    {"rope_freqs.weight", "rotary_emb.inv_freq", ALL, PART_UNUSED, .whole = true},
};

/* These follow "blk.N." and "layers.N.". */
static const name_pair LAYER_NAMES[] = {
    {"attn_norm", "input_layernorm", ALL, .centred = QWEN35 | MUSE},
    {"ffn_norm", "post_attention_layernorm", LLAMA},
    {"post_attention_norm", "post_attention_layernorm", QWEN35 | MUSE, .centred = ALL},
    {"ffn_norm", "pre_feedforward_layernorm", MUSE, .centred = ALL},
    {"post_ffw_norm", "post_feedforward_layernorm", MUSE, .centred = ALL},

    {"attn_q", "self_attn.q_proj", ALL, PART_QUERY},
    {"attn_k", "self_attn.k_proj", ALL, PART_KEY},
    {"attn_v", "self_attn.v_proj", ALL, PART_VALUE},
    {"attn_gate", "self_attn.gate_proj", MUSE},
    {"attn_q_norm", "self_attn.q_norm", ALL, PART_HEAD_NORM, .centred = QWEN35},
    {"attn_k_norm", "self_attn.k_norm", ALL, PART_HEAD_NORM, .centred = QWEN35},
    {"attn_output", "self_attn.o_proj", ALL, .input = INPUT_ATTENDED},
    {"attn_rot_embd", "self_attn.rotary_emb.inv_freq", ALL, PART_UNUSED, .whole = true},

    {"attn_qkv", "linear_attn.in_proj_qkv", QWEN35, PART_VALUE},
    {"attn_gate", "linear_attn.in_proj_z", QWEN35},
    {"ssm_alpha", "linear_attn.in_proj_a", QWEN35, PART_CONTROL},
    {"ssm_beta", "linear_attn.in_proj_b", QWEN35, PART_CONTROL},
    {"ssm_conv1d", "linear_attn.conv1d", QWEN35, PART_CONVOLUTION},
    {"ssm_a", "linear_attn.A_log", QWEN35, PART_DECAY_RATE, .whole = true},
    {"ssm_dt.bias", "linear_attn.dt_bias", QWEN35, .whole = true},
    {"ssm_norm", "linear_attn.norm", QWEN35},
    {"ssm_out", "linear_attn.out_proj", QWEN35, .input = INPUT_RECURRED},

    {"ffn_gate", "mlp.gate_proj", ALL},
    {"ffn_up", "mlp.up_proj", ALL},
    {"ffn_down", "mlp.down_proj", ALL, PART_DOWN, INPUT_INNER},

    {"ffn_gate_inp", "mlp.gate", QWEN35, PART_CONTROL},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate", QWEN35, PART_CONTROL},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj", QWEN35},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj", QWEN35},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj", QWEN35, PART_DOWN, INPUT_SHARED_EXPERT},
};

/* In a folder these follow "mlp.experts." as released, "mlp.experts.N." where transformers has
 * saved each expert apart, and "mlp.switch_mlp." in MLX. */
static const name_pair EXPERT_NAMES[] = {
    {"ffn_gate_up_exps.weight", "gate_up_proj", QWEN35, PART_GATE_UP, .whole = true},
    {"ffn_down_exps.weight", "down_proj", QWEN35, PART_DOWN, INPUT_EXPERT, .whole = true},
    {"ffn_gate_exps", "gate_proj", QWEN35},
    {"ffn_up_exps", "up_proj", QWEN35},
    {"ffn_down_exps", "down_proj", QWEN35, PART_DOWN, INPUT_EXPERT},
};

/* What a folder holds beside the text model. */
static const char *const OTHER_NETWORKS[] = {
    "visual.",     "vision_tower.", "vision_adapter.", "vision_projection.", "merger.",
    "vit_merger.", "mtp.",
};

static bool take(const char **name, const char *prefix) {
    bool found = slice_starts_with(slice_of(*name), prefix);
    if (found) *name += strlen(prefix);
    return found;
}

/* Steps past "PREFIX" "N." and returns N, or returns -1. Each N has one spelling. */
static int take_number(const char **name, const char *prefix) {
    const char *digits = *name;
    if (!take(&digits, prefix)) return -1;
    size_t length = strspn(digits, "0123456789");
    if (length < 1 || length > 6 || digits[length] != '.' || (length > 1 && *digits == '0'))
        return -1;
    int number = 0;
    for (size_t i = 0; i < length; i++) number = 10 * number + digits[i] - '0';
    *name = digits + length + 1;
    return number;
}

typedef struct {
    const char *name; /* what is left of it */
    family_design design;
    bool in_folder;
} query;

static bool look_up(const query *wanted, const name_pair *pairs, size_t count,
                    tensor_identity *out) {
    for (const name_pair *pair = pairs; pair < pairs + count; pair++) {
        const char *ending = wanted->name;
        if (!(pair->designs & wanted->design) ||
            !take(&ending, wanted->in_folder ? pair->folder : pair->gguf))
            continue;
        bool is_field = strcmp(ending, ".weight") == 0 || strcmp(ending, ".bias") == 0;
        if (pair->whole ? *ending != 0 : !is_field) continue;
        out->part = pair->part;
        out->input = pair->input;
        out->of_experts = pairs == EXPERT_NAMES;
        out->centred = pair->centred & wanted->design;
        if (out->layer < 0)
            snprintf(out->name, sizeof out->name, "%s%s", pair->gguf, ending);
        else
            snprintf(out->name, sizeof out->name, "blk.%d.%s%s", out->layer, pair->gguf, ending);
        return true;
    }
    return false;
}

static bool is_other_network(const char *name) {
    for (size_t i = 0; i < COUNT_OF(OTHER_NETWORKS); i++)
        if (take(&name, OTHER_NETWORKS[i])) return true;
    return false;
}

bool names_identify(const char *name, family_design design, bool in_folder, tensor_identity *out) {
    /* transformers has "model.language_model.", MLX the reverse, and a text model "model.". */
    while (in_folder && (take(&name, "model.") || take(&name, "language_model."))) {
    }
    *out = (tensor_identity){.part = PART_UNUSED, .layer = -1, .expert = -1};
    if (in_folder && design != DESIGN_LLAMA && is_other_network(name)) return true;
    out->layer = take_number(&name, in_folder ? "layers." : "blk.");
    query wanted = {name, design, in_folder};
    if (out->layer < 0) return look_up(&wanted, MODEL_NAMES, COUNT_OF(MODEL_NAMES), out);
    if (look_up(&wanted, LAYER_NAMES, COUNT_OF(LAYER_NAMES), out)) return true;
    if (in_folder) {
        out->expert = take_number(&wanted.name, "mlp.experts.");
        if (out->expert < 0 && !take(&wanted.name, "mlp.experts.") &&
            !take(&wanted.name, "mlp.switch_mlp."))
            return false;
    }
    return look_up(&wanted, EXPERT_NAMES, COUNT_OF(EXPERT_NAMES), out);
}

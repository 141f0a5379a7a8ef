#include "checkpoint/tensors/names.h"

#include "base/numbers.h"
#include "checkpoint/tower/tower_names.h"

#include <stdio.h>

enum {
    LLAMA = DESIGN_LLAMA,
    QWEN35 = DESIGN_QWEN35,
    MUSE = DESIGN_MUSE,
    DFLASH = DESIGN_DFLASH,
    MTP = DESIGN_MTP,
    BERT = DESIGN_BERT,
    MODELS = LLAMA | QWEN35 | MUSE,
    ALL = MODELS | DFLASH
};

typedef struct {
    const char *gguf, *folder; /* without ".weight" or ".bias", unless `whole` */
    unsigned designs;
    tensor_part part;
    tensor_input input;
    unsigned centred; /* the designs in which this norm is stored minus 1 */
    bool whole;
} name_pair;

static const name_pair MODEL_NAMES[] = {
    {"token_embd", "embed_tokens", MODELS, PART_EMBEDDING},
    {"output_norm", "norm", ALL, .centred = QWEN35},
    {"output", "lm_head", ALL, PART_HEAD},
    {"rope_freqs.weight", "rotary_emb.inv_freq", ALL, PART_UNUSED, .whole = true},

    {"nextn.eh_proj", "fc", MTP, PART_FINE, INPUT_PAIR},
    {"nextn.enorm", "pre_fc_norm_embedding", MTP, .centred = MTP},
    {"nextn.hnorm", "pre_fc_norm_hidden", MTP, .centred = MTP},
    {"nextn.embed_tokens", "nextn.embed_tokens", MTP, PART_UNUSED},
    {"nextn.shared_head_head", "nextn.shared_head_head", MTP, PART_UNUSED},

    /* An embedding table in a block drafter's files is a frozen copy of its target's. */
    {"token_embd", "embed_tokens", DFLASH, PART_UNUSED},
    {"d2t", "d2t", DFLASH, PART_UNUSED, .whole = true},
    {"fc", "fc", DFLASH, PART_FINE, INPUT_HIDDEN_STATES},
    {"fc", "encoder.fc", DFLASH, PART_FINE, INPUT_HIDDEN_STATES},
    {"enc.output_norm", "hidden_norm", DFLASH},
    {"enc.output_norm", "encoder.output_norm_enc", DFLASH},
    {"selector_hidden", "candidate_selector.hidden_projection", DFLASH, PART_FINE},
    {"selector_predecessor", "candidate_selector.predecessor_codebook", DFLASH, PART_FINE,
     INPUT_RANK},
    {"selector_successor", "candidate_selector.successor_codebook", DFLASH, PART_FINE, INPUT_RANK},
    {"selector_predecessor.weight", "candidate_selector.predecessor_codebook", DFLASH, PART_FINE,
     .whole = true},
    {"selector_successor.weight", "candidate_selector.successor_codebook", DFLASH, PART_FINE,
     .whole = true},
    {"markov_w1", "markov_head.markov_w1", DFLASH, PART_FINE, INPUT_RANK},
    {"markov_w2", "markov_head.markov_w2", DFLASH, PART_FINE, INPUT_RANK},
    {"conf_proj", "confidence_head.proj", DFLASH},

    {"token_embd", "embeddings.word_embeddings", BERT, PART_EMBEDDING},
    {"token_types", "embeddings.token_type_embeddings", BERT, PART_CONTROL},
    {"position_embd", "embeddings.position_embeddings", BERT, PART_CONTROL},
    {"token_embd_norm", "embeddings.LayerNorm", BERT},
};

/* These follow "blk.N." and "layers.N.". */
static const name_pair LAYER_NAMES[] = {
    {"attn_norm", "input_layernorm", ALL, .centred = QWEN35 | MUSE},
    {"ffn_norm", "post_attention_layernorm", LLAMA | DFLASH},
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

    {"attn_conv_base", "attention_conv.base_kernel", DFLASH, PART_BASE_KERNEL, .whole = true},
    {"ffn_conv_base", "mlp_conv.base_kernel", DFLASH, PART_BASE_KERNEL, .whole = true},
    {"attn_conv_proj", "attention_conv.kernel_projection", DFLASH},
    {"ffn_conv_proj", "mlp_conv.kernel_projection", DFLASH},

    {"attn_q", "attention.self.query", BERT},
    {"attn_k", "attention.self.key", BERT},
    {"attn_v", "attention.self.value", BERT, PART_VALUE},
    {"attn_output", "attention.output.dense", BERT},
    {"attn_output_norm", "attention.output.LayerNorm", BERT},
    {"ffn_up", "intermediate.dense", BERT},
    {"ffn_down", "output.dense", BERT, PART_DOWN},
    {"layer_output_norm", "output.LayerNorm", BERT},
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
    const char *name; /* the part that is still to be matched */
    unsigned design;
    bool in_folder;
} query;

static bool look_up(const query *wanted, const name_pair *pairs, size_t count,
                    tensor_identity *out) {
    for (const name_pair *pair = pairs; pair < pairs + count; pair++) {
        const char *ending = wanted->name;
        if (!(pair->designs & wanted->design) ||
            !take(&ending, wanted->in_folder ? pair->folder : pair->gguf))
            continue;
        /* BERT's first checkpoints have these names for a norm's tensors. */
        if (strcmp(ending, ".gamma") == 0) ending = ".weight";
        if (strcmp(ending, ".beta") == 0) ending = ".bias";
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

/* Whether a folder's tensor belongs to the vision tower or the MTP head. */
static bool is_other_network(const char *name) { return tower_owns(name) || take(&name, "mtp."); }

/* transformers has "model.language_model.", MLX the reverse, and a text model "model.". */
static const char *without_wrappers(const char *name) {
    while (take(&name, "model.") || take(&name, "language_model.")) {
    }
    return name;
}

static bool look_up_in_layer(query wanted, tensor_identity *out) {
    if (look_up(&wanted, LAYER_NAMES, COUNT_OF(LAYER_NAMES), out)) return true;
    if (wanted.in_folder) {
        out->expert = take_number(&wanted.name, "mlp.experts.");
        if (out->expert < 0 && !take(&wanted.name, "mlp.experts.") &&
            !take(&wanted.name, "mlp.switch_mlp."))
            return false;
    }
    return look_up(&wanted, EXPERT_NAMES, COUNT_OF(EXPERT_NAMES), out);
}

static const tensor_identity UNUSED = {.part = PART_UNUSED, .layer = -1, .expert = -1};

bool names_identify(const char *name, family_design design, bool in_folder, tensor_identity *out) {
    if (in_folder) name = without_wrappers(name);
    *out = UNUSED;
    if (in_folder && design != DESIGN_LLAMA && is_other_network(name)) return true;
    bool is_bert = in_folder && design == DESIGN_BERT;
    if (is_bert) take(&name, "bert.");
    /* BERT's pretraining heads are not used. */
    if (is_bert && (take(&name, "pooler.") || take(&name, "cls."))) return true;
    out->layer = take_number(&name, is_bert ? "encoder.layer." : in_folder ? "layers." : "blk.");
    query wanted = {name, design, in_folder};
    return out->layer < 0 ? look_up(&wanted, MODEL_NAMES, COUNT_OF(MODEL_NAMES), out)
                          : look_up_in_layer(wanted, out);
}

/* An MTP head's later layers draft further ahead. They are ignored, and the first layer is used at
 * every depth. */
bool names_identify_mtp(const char *name, int block, bool in_folder, tensor_identity *out) {
    *out = UNUSED;
    if (in_folder) name = without_wrappers(name);
    if (in_folder ? !take(&name, "mtp.") : take_number(&name, "blk.") != block) return true;
    int layer = in_folder ? take_number(&name, "layers.")
                          : (slice_starts_with(slice_of(name), "nextn.") ? -1 : 0);
    if (layer > 0) return true;
    out->layer = layer;
    if (strcmp(name, "nextn.shared_head_norm.weight") == 0) name = "output_norm.weight";
    query wanted = {name, QWEN35 | MTP, in_folder};
    return layer < 0 ? look_up(&wanted, MODEL_NAMES, COUNT_OF(MODEL_NAMES), out)
                     : look_up_in_layer(wanted, out);
}

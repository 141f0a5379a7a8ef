#include "checkpoint/tensors/names.h"

#include "base/numbers.h"
#include "checkpoint/tower/family.h"

#include <stdio.h>

/* The common rows, which are Llama's and those of the usual experts. */
static const name_row MODEL_NAMES[] = {
    {"token_embd", "embed_tokens", PART_EMBEDDING},
    {"output_norm", "norm"},
    {"output", "lm_head", PART_HEAD},
    {"rope_freqs.weight", "rotary_emb.inv_freq", PART_UNUSED, .whole = true},
    {0},
};

static const name_row LAYER_NAMES[] = {
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj", PART_QUERY},
    {"attn_k", "self_attn.k_proj", PART_KEY},
    {"attn_v", "self_attn.v_proj", PART_VALUE},
    {"attn_q_norm", "self_attn.q_norm", PART_HEAD_NORM},
    {"attn_k_norm", "self_attn.k_norm", PART_HEAD_NORM},
    {"attn_output", "self_attn.o_proj", .input = INPUT_ATTENDED},
    {"attn_rot_embd", "self_attn.rotary_emb.inv_freq", PART_UNUSED, .whole = true},

    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj", PART_DOWN, INPUT_INNER},

    /* Experts are fused as released, apart where transformers has saved them, and stacked in MLX.
     */
    {"ffn_gate_inp", "mlp.gate", PART_CONTROL},
    {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj", PART_GATE_UP, .whole = true,
     .of_experts = true},
    {"ffn_down_exps.weight", "mlp.experts.down_proj", PART_DOWN, INPUT_EXPERT, .whole = true,
     .of_experts = true},
    {"ffn_gate_exps", "mlp.experts.#.gate_proj", .of_experts = true},
    {"ffn_up_exps", "mlp.experts.#.up_proj", .of_experts = true},
    {"ffn_down_exps", "mlp.experts.#.down_proj", PART_DOWN, INPUT_EXPERT, .of_experts = true},
    {"ffn_gate_exps", "mlp.switch_mlp.gate_proj", .of_experts = true},
    {"ffn_up_exps", "mlp.switch_mlp.up_proj", .of_experts = true},
    {"ffn_down_exps", "mlp.switch_mlp.down_proj", PART_DOWN, INPUT_EXPERT, .of_experts = true},
    {0},
};

/* The common rows of vision towers, which are SigLIP's. */
static const name_row TOWER_NAMES[] = {
    {"patch_embd", "embeddings.patch_embedding", PART_PATCH_KERNEL},
    {"position_embd", "embeddings.position_embedding"},
    {"post_ln", "post_layernorm"},
    {0},
};

static const name_row TOWER_LAYER_NAMES[] = {
    {"ln1", "layer_norm1"},
    {"attn_q", "self_attn.q_proj", PART_QUERY},
    {"attn_k", "self_attn.k_proj", PART_KEY},
    {"attn_v", "self_attn.v_proj", PART_VALUE},
    {"attn_out", "self_attn.out_proj"},
    {"ln2", "layer_norm2"},
    {"ffn_up", "mlp.fc1"},
    {"ffn_down", "mlp.fc2", PART_DOWN, INPUT_INNER},
    {0},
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

/* Steps past a row's name. *expert becomes the number that stands for its '#', or -1. */
static bool take_row_name(const char **name, const char *pattern, int *expert) {
    const char *number = strchr(pattern, '#');
    *expert = -1;
    if (!number) return take(name, pattern);
    if (strncmp(*name, pattern, (size_t)(number - pattern)) != 0) return false;
    *name += number - pattern;
    *expert = take_number(name, "");
    return *expert >= 0 && take(name, number + strlen("#."));
}

/* `name` is what follows the layer's prefix, if out->layer is set. */
static bool look_up(const char *name, bool in_folder, const name_row *rows, tensor_identity *out) {
    for (const name_row *row = rows; row && row->gguf; row++) {
        const char *ending = name;
        int expert;
        if (!take_row_name(&ending, in_folder ? row->folder : row->gguf, &expert)) continue;
        /* BERT's first checkpoints have these names for a norm's tensors. */
        if (strcmp(ending, ".gamma") == 0) ending = ".weight";
        if (strcmp(ending, ".beta") == 0) ending = ".bias";
        bool is_field = strcmp(ending, ".weight") == 0 || strcmp(ending, ".bias") == 0;
        if (row->whole ? *ending != 0 : !is_field) continue;
        out->part = row->part;
        out->input = row->input;
        out->expert = expert;
        out->of_experts = row->of_experts;
        out->centred = row->centred;
        if (out->layer < 0)
            snprintf(out->name, sizeof out->name, "%s%s", row->gguf, ending);
        else
            snprintf(out->name, sizeof out->name, "blk.%d.%s%s", out->layer, row->gguf, ending);
        return true;
    }
    return false;
}

static bool look_up_in_family(const char *name, bool in_folder, const model_family *family,
                              tensor_identity *out) {
    bool is_tower = family->role == FAMILY_TOWER;
    if (out->layer < 0)
        return look_up(name, in_folder, family->tensors.model, out) ||
               look_up(name, in_folder, is_tower ? TOWER_NAMES : MODEL_NAMES, out);
    return look_up(name, in_folder, family->tensors.layer, out) ||
           look_up(name, in_folder, is_tower ? TOWER_LAYER_NAMES : LAYER_NAMES, out);
}

/* transformers has "model.language_model.", MLX the reverse, and a text model "model.". */
static const char *without_wrappers(const char *name, const char *own) {
    while (take(&name, "model.") || take(&name, "language_model.") || (own && take(&name, own))) {
    }
    return name;
}

/* Whether a folder's tensor is the tower's. It steps past the wrapper of either network. Some
 * versions of transformers save a tower inside "language_model.". */
static bool take_tower(const char **name, const tower_family *tower) {
    const char *wrapper = tower->network.tensors.wrapper;
    *name = without_wrappers(*name, NULL);
    if (take(name, "vision_tower.") || (wrapper && take(name, wrapper))) return true;
    for (size_t i = 0; i < COUNT_OF(tower->prefixes) && tower->prefixes[i]; i++)
        if (slice_starts_with(slice_of(*name), tower->prefixes[i])) return true;
    if (tower->text.wrapper) take(name, tower->text.wrapper);
    return false;
}

/* Whether a folder's tensor belongs to the MTP head or some other network. */
static bool is_other_network(const char *name, const model_family *family) {
    for (const char *const *prefix = family->tensors.ignored; prefix && *prefix; prefix++)
        if (take(&name, *prefix)) return true;
    return family->mtp.build && take(&name, "mtp.");
}

static const tensor_identity UNUSED = {.part = PART_UNUSED, .layer = -1, .expert = -1};

bool names_identify(const char *name, const model_family *family, const tower_family *tower,
                    bool in_folder, tensor_identity *out) {
    const name_table *own = &family->tensors;
    *out = UNUSED;
    bool is_tower = family->role == FAMILY_TOWER;
    if (in_folder && tower && take_tower(&name, tower) != is_tower) return true;
    if (!in_folder && is_tower) take(&name, "v.");
    if (in_folder) name = without_wrappers(name, own->wrapper);
    if (in_folder && is_other_network(name, family)) return true;
    const char *layers = own->layer_prefix ? own->layer_prefix : "layers.";
    out->layer = take_number(&name, in_folder ? layers : "blk.");
    return look_up_in_family(name, in_folder, family, out);
}

/* An MTP head's later layers draft further ahead. They are ignored, and the first layer is used at
 * every depth. */
bool names_identify_mtp(const char *name, const model_family *family, int block, bool in_folder,
                        tensor_identity *out) {
    *out = UNUSED;
    if (in_folder) name = without_wrappers(name, family->tensors.wrapper);
    if (in_folder ? !take(&name, "mtp.") : take_number(&name, "blk.") != block) return true;
    int layer = in_folder ? take_number(&name, "layers.")
                          : (slice_starts_with(slice_of(name), "nextn.") ? -1 : 0);
    if (layer > 0) return true;
    out->layer = layer;
    if (strcmp(name, "nextn.shared_head_norm.weight") == 0) name = "output_norm.weight";
    return (layer < 0 && look_up(name, in_folder, family->mtp.tensors, out)) ||
           look_up_in_family(name, in_folder, family, out);
}

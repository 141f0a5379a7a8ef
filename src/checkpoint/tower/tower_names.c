#include "checkpoint/tower/tower_names.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *own, *in_gguf;
    const char *in_folder[TOWER_FAMILIES]; /* NULL: the family has none, in either format */
    tower_part part;
} spelling;

static const char *const LAYER_PREFIXES[TOWER_FAMILIES] = {"blocks.", "encoder.layers.", "layers."};

static const spelling IN_LAYER[] = {
    {"ln1", "ln1", {"norm1", "layer_norm1", "norm1"}},
    {"ln2", "ln2", {"norm2", "layer_norm2", "norm2"}},
    {"attn_qkv", "attn_qkv", {"attn.qkv"}, TOWER_QKV},
    {"attn_q", "attn_q", {NULL, "self_attn.q_proj", "attn.q_proj"}, TOWER_ROTATED},
    {"attn_k", "attn_k", {NULL, "self_attn.k_proj", "attn.k_proj"}, TOWER_ROTATED},
    {"attn_v", "attn_v", {NULL, "self_attn.v_proj", "attn.v_proj"}},
    {"attn_output", "attn_out", {"attn.proj", "self_attn.out_proj", "attn.proj"}},
    {"ffn_up", "ffn_up", {"mlp.linear_fc1", "mlp.fc1", "mlp.fc1"}},
    {"ffn_down", "ffn_down", {"mlp.linear_fc2", "mlp.fc2", "mlp.fc2"}, TOWER_OF_INNER},
};

static const spelling OUTSIDE[] = {
    {"patch",
     "v.patch_embd",
     {"patch_embed.proj", "embeddings.patch_embedding", "patch_embedder.patch_embedding"},
     TOWER_PATCH},
    {"positions",
     "v.position_embd",
     {"pos_embed", "embeddings.position_embedding", "patch_embedder.position_embedding_table"}},
    {"pre_ln", "v.pre_ln", {NULL, NULL, "ln_pre"}},
    {"post_ln", "v.post_ln", {"merger.norm", "post_layernorm", "ln_post"}},
    /* The adapter, which follows the last merge */
    {"adapter.ln", "mm.input_norm", {NULL, "merger.mlp.0.pre_norm"}},
    {"adapter.up", "mm.0", {"merger.linear_fc1", NULL, "vision_adapter.fc1"}, TOWER_OF_MERGED},
    {"adapter.up", "mm.up", {NULL, "merger.mlp.0.linear_1"}, TOWER_OF_MERGED},
    {"adapter.middle", "mm.1", {NULL, NULL, "vision_adapter.fc2"}, TOWER_OF_ADAPTER},
    {"adapter.down", "mm.2", {"merger.linear_fc2"}, TOWER_OF_MERGED},
    {"adapter.down", "mm.down", {NULL, "merger.mlp.0.linear_2"}, TOWER_OF_MERGED},
    {"adapter.down", "mm.2", {NULL, NULL, "vision_projection"}, TOWER_OF_ADAPTER},
};

/* MiniCPM-V's first merge */
static const spelling IN_MERGER[] = {
    {"ln1", "ln1", {NULL, "layer_norm1"}},
    {"attn_q", "attn_q", {NULL, "self_attn.q_proj"}},
    {"attn_k", "attn_k", {NULL, "self_attn.k_proj"}},
    {"attn_v", "attn_v", {NULL, "self_attn.v_proj"}},
    {"attn_output", "attn_out", {NULL, "self_attn.out_proj"}},
    {"ln2", "ds_ln", {NULL, "pre_norm"}},
    {"ffn_up", "ds_ffn_up", {NULL, "linear_1"}, TOWER_OF_MERGED},
    {"ffn_down", "ds_ffn_down", {NULL, "linear_2"}, TOWER_OF_MERGED_INNER},
};

static const char *after(const char *name, const char *prefix) {
    return slice_starts_with(slice_of(name), prefix) ? name + strlen(prefix) : name;
}

bool tower_owns(const char *name) {
    static const char *const networks[] = {"visual.",     "vision_tower.",   "merger.",
                                           "vit_merger.", "vision_adapter.", "vision_projection."};
    name = after(name, "model.");
    for (size_t i = 0; i < COUNT_OF(networks); i++)
        if (after(name, networks[i]) != name) return true;
    return false;
}

typedef struct {
    tower_family family;
    bool in_folder;
    tower_identity *out;
} lookup;

/* `name` is a stem and a field. A Qwen mmproj has its kernel's second frame as ".weight.1". */
static bool find_among(const lookup *look, const spelling *all, size_t count, const char *prefix,
                       const char *name) {
    for (const spelling *each = all; each < all + count; each++) {
        if (!each->in_folder[look->family]) continue;
        const char *stem = look->in_folder ? each->in_folder[look->family] : each->in_gguf;
        const char *field = after(name, stem);
        bool has_frame =
            each->part == TOWER_PATCH && look->family == TOWER_QWEN35 && !look->in_folder;
        bool is_weight =
            strcmp(field, ".weight") == 0 || (has_frame && strcmp(field, ".weight.1") == 0);
        if (field == name || (!is_weight && strcmp(field, ".bias") != 0)) continue;
        snprintf(look->out->name, sizeof look->out->name, "%s%s%s", prefix, each->own, field);
        look->out->part = each->part == TOWER_PATCH && !is_weight ? TOWER_OF_HIDDEN : each->part;
        return true;
    }
    return false;
}

/* `name` starts with the layer's number. */
static bool find_in_layer(const lookup *look, const char *name) {
    size_t digits = strspn(name, "0123456789");
    if (digits == 0 || digits > 4 || name[digits] != '.') return false;
    char prefix[16];
    snprintf(prefix, sizeof prefix, "blk.%.*s.", (int)digits, name);
    return find_among(look, IN_LAYER, COUNT_OF(IN_LAYER), prefix, name + digits + 1);
}

bool tower_identify(const char *name, const tower_config *config, bool in_folder,
                    tower_identity *out) {
    const lookup look = {config->family, in_folder, out};
    *out = (tower_identity){.part = TOWER_UNUSED};
    /* Copies of the model's own embeddings, for llama.cpp. */
    if (strcmp(name, "v.tok_embd_sep") == 0) return true;
    if (in_folder) name = after(after(after(name, "model."), "visual."), "vision_tower.");
    const char *rest = after(name, in_folder ? LAYER_PREFIXES[config->family] : "v.blk.");
    if (rest != name) return find_in_layer(&look, rest);
    rest = after(name, in_folder ? "vit_merger." : "v.vit_merger.");
    if (rest == name) return find_among(&look, OUTSIDE, COUNT_OF(OUTSIDE), "", name);
    if (config->family == TOWER_MINICPM && config->merged_after < 0) return true;
    return find_among(&look, IN_MERGER, COUNT_OF(IN_MERGER), "merger.", rest);
}

/* A model's files, whatever their format, as one config and one table of named tensors.
 *
 * Names are GGUF's ("token_embd.weight", "blk.0.attn_q.weight"); conventions are Hugging Face's
 * (RoPE pairs dimension j with j + d/2). Opening reads and checks the headers only. */
#pragma once

#include "base/file.h"
#include "checkpoint/formats/gguf.h"
#include "quant/blocks.h"

typedef struct model_family model_family;
typedef struct tower_family tower_family;
typedef struct family_registry family_registry;

enum { MAX_LAYERS = 1024, MAX_HEAD_SIZE = 512, MAX_CONV_WIDTH = 8, MAX_USED_EXPERTS = 32 };

/* RoPE rotates pair j by the position on axis[j] times frequency[j]. The cosine and sine are then
 * multiplied by `scale`. `frequency` and `scale` already include any llama3, linear or YaRN
 * scaling. */
typedef struct {
    int dimensions; /* even, and at most the head size */
    float frequency[MAX_HEAD_SIZE / 2];
    /* M-RoPE's axis for each pair: 0 time, 1 height, 2 width. All are 0 under plain RoPE. */
    uint8_t axis[MAX_HEAD_SIZE / 2];
    float scale;
} rope_config;

typedef enum { LAYER_ATTENTION, LAYER_SLIDING, LAYER_RECURRENT } layer_kind;

/* Gated DeltaNet. key_heads divides value_heads; key_size is even; both sizes are at most
 * MAX_HEAD_SIZE; conv_width is from 2 to MAX_CONV_WIDTH. All zero in a model without it. */
typedef struct {
    int key_heads, value_heads, key_size, value_size, conv_width;
    /* Value head j uses key head j % key_heads, as in GGUF, rather than j / ratio. The heads are
     * not reordered at load, because quantised blocks of ssm_out span several heads. */
    bool tiled;
} recurrent_config;

/* A mixture of experts (MoE): `count` routed experts, of which the router picks `used` for each
 * token, and one shared expert unless its width is 0. An expert tensor has the rows of each expert
 * in turn. `used` is at most `count` and MAX_USED_EXPERTS. All zero in a dense model. */
typedef struct {
    int count, used, width, shared_width;
} expert_config;

/* How an embedding model pools the vectors of a text's tokens into one. */
typedef enum { POOLING_MEAN = 1, POOLING_FIRST, POOLING_LAST, POOLING_MAX } pooling_kind;

/* All zero in a model that generates text. */
typedef struct {
    pooling_kind pooling;
    /* Rows of the position embedding table. `context`, the longest input, may be less. */
    int positions;
    bool tanh_gelu;
} embedding_config;

typedef enum { NETWORK_MODEL, NETWORK_MTP, NETWORK_BLOCK } network_kind;

enum { MAX_TARGET_LAYERS = 64, MAX_TOP_K = 256 };

/* The settings of a drafter for speculative decoding. A drafter reads hidden states from the
 * residual stream of a target model. It borrows the target's embedding table, and its output head
 * too unless `scored` is set. */
typedef struct {
    network_kind kind;
    /* The hidden states that it reads, each named by the number of target layers before it. */
    int target_layer_count, hidden_state_layers[MAX_TARGET_LAYERS];
    /* The target's layer count, or 0 if not stated. The vocabulary's size may be 0 likewise. */
    int target_layers;
    /* The remaining fields are for block drafters (DFlash and DSpark). */
    int block; /* Rows in a draft block: the anchor (the last known token), then mask tokens. */
    bough_token mask_token;          /* not checked against any vocabulary */
    bool from_anchor;                /* each row drafts the token after its own position */
    bool causal[2];                  /* by layer_kind: a row does not see the block's later rows */
    bool causal_unknown;             /* the GGUF does not say, so `causal` has the usual values */
    int conv_taps, conv_group;       /* DFlash 2's convolutions; conv_group divides `hidden` */
    int selector_rank, selector_top; /* DFlash 2's selector */
    int markov_rank; /* DSpark's Markov head. At most one of the two ranks is nonzero. */
    int scored;      /* rows of the drafter's own output head, if any */
} draft_config;

enum { MAX_PATCH_SIDE = 64, MAX_FRAMES = 2, MAX_TABLE_SIDE = 256 };

/* The settings of a vision tower and of its image processor. It has no padding, since it is hashed.
 */
typedef struct {
    int patch, frames; /* a still image fills every frame of the patch's kernel */
    int cell;          /* the side of the square of patches that becomes one embedding */
    int table_side;    /* of the square table of learned positions */
    int output;        /* the width of an embedding */
    int most_patches;  /* of one image */
    float rope_theta, mean[3], deviation[3];
    bool exact_gelu; /* in the layers; otherwise GELU's tanh approximation */
    bool lanczos;    /* the filter for resizing; if not, bicubic */
    /* A family uses only some of the remaining fields. */
    bool numbered;     /* the prompt has each image's number before it */
    bool merges_twice; /* squares of 2 x 2 patches are also merged after layer `merged_after` */
    int merged_after;
    int adapter; /* the inner width of the layers that follow the last merge */
    int least_pixels, most_pixels, most_rows, longest_side; /* to which an image is scaled */
    int slice_side, most_slices;
    bool windowed[MAX_LAYERS];
} tower_config;

/* Every size is positive and within the limits in docs/reference/limits.md, and kv_heads divides
 * heads. */
typedef struct {
    const model_family *family;
    const char *architecture; /* GGUF's name, such as "llama" or "qwen35moe" */
    int layers, hidden, feed_forward, heads, kv_heads, head_size, vocabulary, context;
    float norm_epsilon;
    rope_config rope;
    uint8_t layer_kinds[MAX_LAYERS]; /* layer_kind */
    bool skips_rope[MAX_LAYERS];     /* layers whose attention has no positions (NoPE) */
    int window; /* keys that sliding-window attention sees, the query's own included */
    recurrent_config recurrent;
    expert_config experts;   /* in an MoE model, feed_forward is unused and may be 0 */
    float post_norm_epsilon; /* for norms on a branch's output */
    /* Multipliers of the token's embedding, of each branch that joins the residual, and of the
     * logits, which then become cap * tanh(x / cap). 0 leaves one out. */
    float embedding_scale, residual_scale, logit_scale, logit_cap;
    float attention_scale; /* 0: 1 / sqrt(head_size) */
    draft_config draft;
    embedding_config embedding;
    /* All zero unless the network is a vision tower, which has no vocabulary, context or `rope`. */
    tower_config tower;
} model_config;

/* What the files say about generating text. */
typedef struct {
    bough_sampling sampling;
    bough_token stop_tokens[16]; /* every end-of-text or end-of-turn id that the files name */
    int stop_count;
    const char *chat_template;      /* NULL if there is none */
    const char *tool_chat_template; /* the variant named "tool_use", or NULL */
    bool thinks_only_if_asked;      /* from the model's family */
} text_config;

typedef struct tensor_transform tensor_transform;

/* A matrix of `rows` outputs by `columns` inputs; a vector is one row. */
typedef struct tensor {
    const char *name;
    weight_type type; /* as tensor_read gives it: after quantising at load */
    int64_t rows, columns;
    const tensor_transform *source;
    /* If set, tensor_read calls this instead. The quant cache replaces a tensor in this way. */
    bool (*stand_in)(const struct tensor *self, int64_t first, int64_t count, void *out,
                     bough_error *error);
} tensor;

static inline size_t tensor_row_bytes(const tensor *weights) {
    return type_bytes(weights->type, (size_t)weights->columns);
}

static inline size_t tensor_bytes(const tensor *weights) {
    return (size_t)weights->rows * tensor_row_bytes(weights);
}

typedef struct checkpoint checkpoint;

/* `path` is a GGUF file, any part of a split one, or a safetensors folder. `quant` names a
 * quantisation preset, or is NULL to keep the stored types. */
checkpoint *checkpoint_open(const family_registry *known, const char *path, const char *quant,
                            bough_error *error);
/* The same, but `opener` opens the weight files, so they may be remote. */
checkpoint *checkpoint_open_with(const family_registry *known, const char *path, const char *quant,
                                 const file_opener *opener, bough_error *error);
/* Whether the files hold a multi-token prediction (MTP) head as well as the model. */
bool checkpoint_has_mtp(const checkpoint *files);
/* Opens only the MTP head, in its stored types, as a drafter with one layer. */
checkpoint *checkpoint_open_mtp(const family_registry *known, const char *path, bough_error *error);
/* Whether a safetensors folder holds a vision tower beside its model. A GGUF never does. */
bool checkpoint_has_tower(const checkpoint *files);
/* Opens only the vision tower, of an mmproj GGUF or a folder, in its stored types. Its tensors have
 * an mmproj's names without "v.". Q, K and V are separate, even if the file fuses them. */
checkpoint *checkpoint_open_tower(const family_registry *known, const char *path,
                                  bough_error *error);
#define TOWER_PATCH_KERNEL "patch_embd.weight" /* F32, [output][channel][y][x], frames summed */
#define TOWER_POSITIONS "position_embd.weight" /* F32, with table_side squared rows */
/* Makes tensor_read quantise a drafter's float weights to about 4 bits. Call it before building the
 * drafter's plan. */
void checkpoint_quantise_drafter(checkpoint *files);
/* The name of the quantisation preset that tensors are converted to, or NULL. */
const char *checkpoint_preset(const checkpoint *files);
void checkpoint_close(checkpoint *files);
/* The weight file with this index, or NULL past the last. */
const file *checkpoint_file(const checkpoint *files, size_t index);

/* Where the first tensor starts in the first file. */
uint64_t checkpoint_header_bytes(const checkpoint *files);

const model_config *checkpoint_config(const checkpoint *files);
const text_config *checkpoint_text_config(const checkpoint *files);
/* NULL if there is no such tensor. A tied head has no "output.weight". */
const tensor *checkpoint_find(const checkpoint *files, const char *name);
/* These cover the model's own weights. They leave out tables that were read into the config, vision
 * towers and MTP layers. */
size_t checkpoint_tensor_count(const checkpoint *files);
const tensor *checkpoint_tensor(const checkpoint *files, size_t index);
uint64_t checkpoint_parameters(const checkpoint *files);

/* The token of each of the `scored` rows of a drafter's own head, or NULL. None is negative. */
const bough_token *checkpoint_scored_tokens(const checkpoint *files);

/* Where the tokenizer is: exactly one of these is not NULL. */
const gguf *checkpoint_gguf(const checkpoint *files);
const char *checkpoint_folder(const checkpoint *files);

/* Reads rows [first, first + count) into `out`, each type_bytes(type, columns) long. Thread-safe.
 * It never maps the file, so loading takes no more memory than the caller's copy. */
bool tensor_read(const tensor *weights, int64_t first, int64_t count, void *out,
                 bough_error *error);
/* Reads all of a vector or a small table as floats, [column][row]. */
bool tensor_read_table(const tensor *table, float *out, bough_error *error);

/* Checks that Bough can run the model that this config.json describes, so that a download can stop
 * early. `out` may be NULL. */
bool checkpoint_check_config(const family_registry *known, const char *config_path,
                             model_config *out, bough_error *error);

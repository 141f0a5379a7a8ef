/* All that differs between model families, as one descriptor each. The descriptors are in
 * src/models, and the checkpoint reader is handed their registry. */
#pragma once

#include "checkpoint/config/rope.h"
#include "checkpoint/tensors/names.h"

typedef enum {
    FAMILY_DECODER, /* generates text */
    FAMILY_ENCODER, /* embeds text */
    FAMILY_DRAFTER, /* drafts for a decoder, and cannot run alone */
    FAMILY_TOWER    /* embeds images for a decoder; see tower/family.h */
} family_role;

/* Where a family finds its settings. */
typedef struct {
    settings keys;              /* the text model's, in either format */
    const json *root;           /* the whole of config.json; NULL for a GGUF */
    const tensor_index *stored; /* a GGUF's tensors; NULL for a folder */
} config_source;

/* What the settings say about how the tensors are stored. */
typedef struct {
    bool in_folder;   /* in the conventions of transformers or MLX, not GGUF's */
    bool packed;      /* quantised by MLX */
    bool tied;        /* the head is the embedding table, whatever else is stored */
    bool may_tie;     /* the head is tied if none is stored */
    int draft_layers; /* GGUF's MTP blocks, which follow the last layer */
    /* If not 0, the norms of the query and key heads have no stored weights, and the queries are
     * then multiplied by this. */
    float query_scale;
    const tower_family *tower; /* the kind whose tensors the files may hold, or NULL */
} model_layout;

struct builder;

struct model_family {
    const char *gguf_name; /* general.architecture */
    const char *hf_name;   /* config.json's model_type; a text_config has it with "_text" added */
    family_role role;

    /* transformers' values for keys that config.json leaves out. A head_size of 0 is derived from
     * the other sizes. */
    struct {
        int context, head_size;
        float norm_epsilon;
        bool tied;
    } defaults;
    const char *activation_key; /* in config.json; NULL: "hidden_act" */
    rope_rules rope;
    bool has_experts;
    /* A chat request that says nothing about reasoning gets none, whatever the template's default.
     */
    bool thinks_only_if_asked;

    name_table tensors;    /* its own rows, which go before the common ones */
    bool gguf_interleaves; /* GGUF stores Q and K so that RoPE pairs neighbouring rows */
    /* Its tokenizer has ignore_merges, which the `pre` that llama.cpp's converter picks lacks. */
    bool gguf_ignores_merges;
    /* With at least this many layers, presets keep the first layer at 8 bits. 0: never. */
    int fragile_depth;

    /* For a family that model_type does not identify: whether this config.json is one of its own.
     * If so, *keys becomes the object that has its sizes. */
    bool (*recognise)(const json *root, settings *keys);
    /* Refuses a config.json that describes another kind of network. NULL: any decoder will do. */
    bool (*check_class)(const json *root, bough_error *error);
    /* Completes a config whose common sizes and RoPE have been read. Errors name the key. */
    bool (*read_config)(const config_source *source, model_config *config, model_layout *layout,
                        bough_error *error);
    /* Binds the weights and emits the steps. */
    void (*build)(struct builder *build);

    /* The multi-token prediction head that its files may hold. It has one of the model's layers. */
    struct {
        const name_row *tensors; /* those outside that layer */
        void (*build)(struct builder *build);
    } mtp;
    /* The class of a block drafter made for this family that does not state two of its settings:
     * its sliding layers attend both ways, and its window leaves out the query's own position. */
    const char *two_way_drafter;
};

struct family_registry {
    const model_family *const *families; /* each list ends with NULL */
    const tower_family *const *towers;
};

/* All that differs between vision towers, as one descriptor each. The descriptors are in
 * src/models/vision, and their registry also lists the model families. */
#pragma once

#include "checkpoint/family.h"

struct image_rules;

struct tower_family {
    /* The encoder, whose role is FAMILY_TOWER. It must be first, so that tower_family_of works.
     *   gguf_name    an mmproj's projector type
     *   hf_name      the start of the whole model's model_type
     *   tensors      GGUF's names without "v.", over common rows that are SigLIP's
     *   read_config  its keys are vision_config, or an mmproj's "clip.vision" */
    model_family network;
    const char *name;          /* for messages */
    const char *other_hf_name; /* may be NULL */

    /* The values for what a file leaves out. */
    model_config defaults;
    /* In vision_config. NULL: "num_hidden_layers" and "num_attention_heads". */
    const char *layers_key, *heads_key;
    /* Reads its own keys of a folder's image processor, after config.json. */
    bool (*read_processor)(const settings *from, tower_config *config, bough_error *error);
    /* Checks and completes the config, once it has the sizes that tensors give. May be NULL. */
    bool (*finish_config)(model_config *config, bough_error *error);

    /* In a folder, its tensors are those under `network.tensors.wrapper`, "vision_tower." and
     * these. */
    const char *prefixes[2];
    const char *last_matrix; /* its rows give the width of an embedding */

    /* The text model in the same folder. */
    struct {
        bool named_inside;   /* its family is text_config's model_type, not the whole model's */
        const char *wrapper; /* a prefix of its tensors' names, or NULL */
        int heads;           /* if text_config leaves them out; 0: it must not */
    } text;

    const struct image_rules *images; /* how an image is cut up, and laid out in a prompt */
};

/* `config` must be a tower's. */
static inline const tower_family *tower_family_of(const model_config *config) {
    return (const tower_family *)config->family;
}

/* Reads RoPE settings from either format, and computes frequencies in float32, as transformers
 * does. */
#pragma once

#include "checkpoint/config/settings.h"
#include "checkpoint/tensors/tensor_index.h"

enum { MAX_CONTEXT = 1 << 24 };

/* How a family's RoPE differs from Llama's. */
typedef struct {
    double base; /* if config.json states none; 0: 10,000 */
    /* If not 0, only a part of each head may turn, and this share does if config.json states none.
     */
    double share;
    bool ignores_share;        /* the whole head turns, whatever the file says */
    bool has_axes;             /* interleaved M-RoPE */
    const char *gguf_base_key; /* goes before rope.freq_base, if the file has it */
} rope_rules;

/* Both fill config->rope from the head size and the context, which YaRN may lengthen. */
bool rope_from_json(const json *root, const rope_rules *rules, model_config *config,
                    bough_error *error);
/* `divisors` is the file's rope_freqs.weight, or NULL. */
bool rope_from_gguf(const settings *from, const rope_rules *rules, const stored_tensor *divisors,
                    model_config *config, bough_error *error);

#include "checkpoint/tensors/quant_preset.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/family.h"

#include <strings.h>

struct quant_preset {
    const char *name, *alias;
    weight_type body, head;
    weight_type raised; /* value and down projections, in about half of the layers */
};

/* The sizes follow llama-quantize's presets of the same names. */
static const quant_preset PRESETS[] = {
    {"f32", NULL, TYPE_F32, TYPE_F32, TYPE_F32},
    {"q8_0", NULL, TYPE_Q8_0, TYPE_Q8_0, TYPE_Q8_0},
    {"q6_k", NULL, TYPE_Q6_K, TYPE_Q6_K, TYPE_Q6_K},
    {"q5_k", "q5_k_m", TYPE_Q5_K, TYPE_Q6_K, TYPE_Q6_K},
    {"q4_k", "q4_k_m", TYPE_Q4_K, TYPE_Q6_K, TYPE_Q6_K},
    {"q4_0", NULL, TYPE_Q4_0, TYPE_Q6_K, TYPE_Q4_0},
};

const quant_preset DRAFT_PRESET = {"draft", NULL, TYPE_Q4_K, TYPE_Q4_K, TYPE_Q8_0};

const quant_preset *quant_preset_find(const char *name, bough_error *error) {
    for (const quant_preset *each = PRESETS; each < PRESETS + COUNT_OF(PRESETS); each++)
        if (strcasecmp(name, each->name) == 0 || (each->alias && !strcasecmp(name, each->alias)))
            return each;
    buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(PRESETS); i++)
        buffer_format(&known, "%s%s", i ? ", " : "", PRESETS[i].name);
    error_set(error, BOUGH_INVALID, "unknown quantisation \"%s\" (known: %s)",
              printable(slice_of(name)).text, buffer_view(&known).data);
    buffer_free(&known);
    return NULL;
}

const char *quant_preset_name(const quant_preset *found) { return found->name; }

/* Value and down projections get more bits in the first and last eighth of the layers, and in every
 * third layer between. */
static bool is_raised(const tensor_identity *identity, int layers) {
    if (identity->part != PART_VALUE && identity->part != PART_DOWN) return false;
    int past_first = identity->layer - layers / 8;
    return past_first < 0 || past_first % 3 == 2 || identity->layer >= layers * 7 / 8;
}

/* For rows that are not whole blocks of 256: a type with blocks of 32 that is no coarser. */
static weight_type narrow_type(weight_type type) {
    switch (type) {
    case TYPE_Q4_K: return TYPE_Q5_0;
    case TYPE_Q5_K: return TYPE_Q5_1;
    case TYPE_Q6_K: return TYPE_Q8_0;
    default: return type;
    }
}

static bool fits(weight_type type, const tensor *weights) {
    return weights->columns % TYPE_INFO[type].block_values == 0;
}

static bool is_fragile(const tensor_identity *identity, const model_config *config) {
    int depth = config->family->fragile_depth;
    return identity->layer == 0 && depth && config->layers >= depth;
}

static weight_type usual_type(const quant_preset *wanted, const tensor_identity *identity,
                              const model_config *config) {
    if (identity->part == PART_HEAD) return wanted->head;
    if (is_fragile(identity, config) && !type_is_float(wanted->body)) return TYPE_Q8_0;
    return is_raised(identity, config->layers) ? wanted->raised : wanted->body;
}

static void convert(weight_type type, const tensor_identity *identity, tensor *weights) {
    if (!fits(type, weights)) type = narrow_type(type);
    tensor_part part = identity->part;
    bool is_small = weights->rows == 1 || part == PART_CONTROL || part == PART_CONVOLUTION ||
                    part == PART_BASE_KERNEL;
    if (type_is_float(type) || (fits(type, weights) && !is_small)) weights->type = type;
}

bool quant_preset_apply(const quant_preset *wanted, const tensor_identity *identity,
                        const model_config *config, tensor *weights, bough_error *error) {
    weight_type type = usual_type(wanted, identity, config);
    if (!type_is_float(type) && !type_is_float(weights->type))
        return FAIL(error, BOUGH_INVALID,
                    "cannot quantise to %s: the file is already quantised (%s is %s)", wanted->name,
                    weights->name, TYPE_INFO[weights->type].name);
    convert(type, identity, weights);
    return true;
}

bool quant_preset_for_drafter(const tensor_identity *identity, tensor *weights) {
    if (!type_is_float(weights->type)) return false;
    convert(identity->part == PART_FINE ? DRAFT_PRESET.raised : DRAFT_PRESET.body, identity,
            weights);
    return !type_is_float(weights->type);
}

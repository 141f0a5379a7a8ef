#include "format/mix.h"

#include "base/numbers.h"
#include "format/shown.h"

#include <strings.h>

struct mix {
    const char *name, *alias;
    weight_type body, head;
    weight_type raised; /* value and down projections, in about half of the layers */
};

/* The sizes follow llama-quantize's mixes of the same names. */
static const mix MIXES[] = {
    {"f32", NULL, TYPE_F32, TYPE_F32, TYPE_F32},
    {"q8_0", NULL, TYPE_Q8_0, TYPE_Q8_0, TYPE_Q8_0},
    {"q6_k", NULL, TYPE_Q6_K, TYPE_Q6_K, TYPE_Q6_K},
    {"q5_k", "q5_k_m", TYPE_Q5_K, TYPE_Q6_K, TYPE_Q6_K},
    {"q4_k", "q4_k_m", TYPE_Q4_K, TYPE_Q6_K, TYPE_Q6_K},
    {"q4_0", NULL, TYPE_Q4_0, TYPE_Q6_K, TYPE_Q4_0},
};

const mix *mix_find(const char *name, bough_error *error) {
    for (const mix *each = MIXES; each < MIXES + COUNT_OF(MIXES); each++)
        if (strcasecmp(name, each->name) == 0 || (each->alias && !strcasecmp(name, each->alias)))
            return each;
    buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(MIXES); i++)
        buffer_format(&known, "%s%s", i ? ", " : "", MIXES[i].name);
    error_set(error, BOUGH_INVALID, "unknown quantisation \"%s\" (known: %s)",
              shown(slice_of(name)).text, buffer_view(&known).data);
    buffer_free(&known);
    return NULL;
}

const char *mix_name(const mix *found) { return found->name; }

/* The first and last eighth of the layers, and every third one between. */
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

static bool fits(weight_type type, const tensor_source *source) {
    return source->columns % TYPE_INFO[type].block_values == 0;
}

bool mix_choose(const mix *wanted, const tensor_source *source, const tensor_identity *identity,
                int layers, weight_type *out, bough_error *error) {
    weight_type type = identity->part == PART_HEAD   ? wanted->head
                       : is_raised(identity, layers) ? wanted->raised
                                                     : wanted->body;
    if (!type_is_float(type) && !type_is_float(source->type))
        return FAIL(error, BOUGH_INVALID,
                    "cannot quantise to %s: the file is already quantised (%s is %s)", wanted->name,
                    source->name, TYPE_INFO[source->type].name);
    if (!fits(type, source)) type = narrow_type(type);
    bool stays = !fits(type, source) || (source->rows == 1 && !type_is_float(type));
    *out = stays ? source->type : type;
    return true;
}

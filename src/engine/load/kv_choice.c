#include "engine/load/kv_choice.h"

#include "base/error.h"

#include <string.h>

static kv_type type_named(const char *name, kv_type otherwise) {
    for (kv_type type = 0; name && type < KV_TYPES; type++)
        if (strcmp(name, kv_type_name(type)) == 0) return type;
    return otherwise;
}

bool kv_check_names(const bough_model_options *options, bough_error *error) {
    const char *names[] = {options->kv_type, options->key_type, options->value_type};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && strcmp(names[i], "auto") != 0 && type_named(names[i], KV_TYPES) == KV_TYPES)
            return FAIL(error, BOUGH_INVALID,
                        "unknown KV type '%.100s': use auto, f16, q8_0 or q4_0", names[i]);
    return true;
}

static bool keys_have_bias(const plan *steps) {
    for (const step *next = steps->steps; next < steps->steps + steps->step_count; next++)
        for (int i = 0; next->kind == STEP_PROJECT && i < next->project.count; i++)
            if (next->project.products[i].out == BUFFER_KEY && next->project.products[i].bias)
                return true;
    return false;
}

/* An 8-bit KV cache costs far less accuracy than quantised weights do, so it is the default for
 * those. Keys stay in F16 if they have a bias, as in Qwen2: the bias can dwarf the rest of a key,
 * which would then be rounded away. */
kv_types kv_choose(const plan *steps, const bough_model_options *options) {
    kv_type values = plan_is_quantised(steps) ? KV_Q8 : KV_F16;
    kv_type keys = keys_have_bias(steps) ? KV_F16 : values;
    return (kv_types){
        type_named(options->key_type ? options->key_type : options->kv_type, keys),
        type_named(options->value_type ? options->value_type : options->kv_type, values)};
}

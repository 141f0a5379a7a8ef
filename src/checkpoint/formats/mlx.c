#include "checkpoint/formats/mlx.h"

#include "base/printable.h"
#include "checkpoint/config/settings.h"
#include "quant/mlx_blocks.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define KNOWN_PACKINGS "(known: 2, 3, 4, 5, 6 or 8 bits in groups of 32, 64 or 128)"

/* ---- config.json ---- */

static bool check_packing(const json *object, const char *place, bough_error *error) {
    const settings from = {object};
    slice mode = slice_of("affine");
    int bits = 4, group = 64;
    weight_type type;
    if (!settings_text(&from, "mode", &mode, error) ||
        !settings_integer(&from, "bits", 0, INT_MAX, &bits, error) ||
        !settings_integer(&from, "group_size", 0, INT_MAX, &group, error))
        return FAIL_IN(error, "%s", place);
    if (!slice_is(mode, "affine"))
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "%s: the MLX mode \"%s\" is not supported (known: affine)", place,
                    printable(mode).text);
    return mlx_type(bits, group, TYPE_F16, &type) ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "%s: %d bits in groups of %d are not supported " KNOWN_PACKINGS, place, bits,
                group);
}

/* transformers' own quantisers fill quantization_config, and each states its method. */
bool mlx_read_config(const json *root, bool *packed, bough_error *error) {
    bool is_own = json_get(root, "quantization") != NULL;
    const char *key = is_own ? "quantization" : "quantization_config";
    const json *all = json_get(root, key), *method = json_get(all, "quant_method");
    *packed = all != NULL;
    if (!all) return true;
    if (!is_own && method)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "%s: the method \"%s\" is not supported; use the original weights, a GGUF file "
                    "or an MLX pack",
                    key, printable(json_string(method)).text);
    if (!check_packing(all, key, error)) return false;
    if (!json_get(all, "bits"))
        return FAIL(error, BOUGH_UNSUPPORTED, "%s states no bits, so it is not MLX's", key);
    for (json_member module = {0}; json_next(all, &module);)
        if (json_kind_of(module.value) == JSON_OBJECT &&
            !check_packing(module.value, printable(slice_of(module.key)).text, error))
            return FAIL_IN(error, "%s", key);
    return true;
}

/* ---- Tensors ---- */

static const stored_tensor *find_sibling(const tensor_index *stored, const char *name,
                                         const char *field) {
    const char *dot = strrchr(name, '.');
    char sibling[MAX_TENSOR_NAME + 16];
    snprintf(sibling, sizeof sibling, "%.*s.%s", dot ? (int)(dot - name) : 0, name, field);
    return tensor_index_find(stored, sibling);
}

bool mlx_is_companion(const tensor_index *stored, const stored_tensor *candidate) {
    slice name = slice_of(candidate->name);
    if (!slice_ends_with(name, ".scales") && !slice_ends_with(name, ".biases")) return false;
    const stored_tensor *owner = find_sibling(stored, candidate->name, "weight");
    return owner && owner->is_words;
}

bool mlx_unpack(const tensor_index *stored, stored_tensor *words, int64_t columns,
                bough_error *error) {
    const stored_tensor *scales = find_sibling(stored, words->name, "scales");
    const stored_tensor *biases = find_sibling(stored, words->name, "biases");
    if (!scales || !biases)
        return FAIL(error, BOUGH_INVALID, "tensor %s is packed, but its .%s is missing",
                    words->name, scales ? "biases" : "scales");
    if (scales->is_words || biases->is_words || scales->type != biases->type ||
        scales->columns != biases->columns || scales->rows != words->rows ||
        biases->rows != words->rows)
        return FAIL(error, BOUGH_INVALID,
                    "tensor %s needs scales and biases of one float type and shape, with %" PRId64
                    " rows",
                    words->name, words->rows);
    int64_t row_bits = 32 * words->columns;
    if (columns == 0 || row_bits % columns || columns % scales->columns ||
        row_bits > 32 * columns ||
        !mlx_type((int)(row_bits / columns), (int)(columns / scales->columns), scales->type,
                  &words->type))
        return FAIL(error, BOUGH_INVALID,
                    "tensor %s has %" PRId64 " words and %" PRId64 " scales in a row, which is no "
                    "packing of the %" PRId64 " inputs that the config calls for " KNOWN_PACKINGS,
                    words->name, words->columns, scales->columns, columns);
    words->columns = columns;
    words->scales = scales;
    words->biases = biases;
    return true;
}

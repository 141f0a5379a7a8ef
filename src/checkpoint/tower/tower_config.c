#include "checkpoint/tower/tower_config.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/config/config.h"
#include "checkpoint/formats/mlx.h"

#include <limits.h>
#include <math.h>

static void start_with_defaults(const tower_family *family, model_config *out) {
    *out = family->defaults;
    out->family = &family->network;
    out->architecture = family->network.gguf_name;
    tower_config *tower = &out->tower;
    tower->rope_theta = 1e4F;
    for (int c = 0; c < 3; c++) tower->mean[c] = tower->deviation[c] = 0.5F;
}

/* `keys` are the format's names for layers, hidden, feed_forward and heads. */
static bool read_sizes(const settings *from, const char *const keys[4], model_config *out,
                       bough_error *error) {
    if (!settings_integer(from, keys[0], 1, MAX_LAYERS, &out->layers, error) ||
        !settings_integer(from, keys[1], 1, MAX_WIDTH / 4, &out->hidden, error) ||
        !settings_integer(from, keys[2], 1, MAX_WIDTH / 4, &out->feed_forward, error) ||
        !settings_integer(from, keys[3], 1, MAX_HEADS, &out->heads, error) ||
        !settings_integer(from, "patch_size", 1, MAX_PATCH_SIDE, &out->tower.patch, error))
        return false;
    out->kv_heads = out->heads;
    out->head_size = out->hidden / out->heads;
    return (out->hidden % (4 * out->heads) == 0 && out->head_size <= MAX_HEAD_SIZE) ||
           FAIL(error, BOUGH_INVALID,
                "a vision tower of width %d cannot have %d heads: each must be a multiple of 4 "
                "wide, up to %d",
                out->hidden, out->heads, MAX_HEAD_SIZE);
}

/* One number for each of red, green and blue. */
static bool read_colours(const settings *from, const char *key, double low, float out[3],
                         bough_error *error) {
    if (!settings_has(from, key)) return true;
    const gguf_value *stored = settings_in_metadata(from, key);
    const json *listed = json_get(from->object, key);
    for (size_t c = 0; c < 3; c++) {
        double value = stored ? gguf_number(stored, c, NAN) : json_number(json_at(listed, c), NAN);
        if (gguf_count(stored) + json_count(listed) != 3 || !(value >= low && value <= 1e3))
            return FAIL(error, BOUGH_INVALID, "%s must be three numbers from %g to 1000", key, low);
        out[c] = (float)value;
    }
    return true;
}

/* Both formats use the same keys for these. */
static bool read_normalising(const settings *from, tower_config *out, bough_error *error) {
    return read_colours(from, "image_mean", -1e3, out->mean, error) &&
           read_colours(from, "image_std", 1e-3, out->deviation, error);
}

/* ---- A folder ---- */

const tower_family *tower_for_model_type(const family_registry *known, const json *root) {
    slice type = json_string(json_get(root, "model_type"));
    for (const tower_family *const *each = known->towers; *each; each++)
        if (slice_starts_with(type, (*each)->network.hf_name) ||
            ((*each)->other_hf_name && slice_is(type, (*each)->other_hf_name)))
            return *each;
    return NULL;
}

const tower_family *tower_in_config(const family_registry *known, const json *root) {
    bool has_settings = json_kind_of(json_get(root, "vision_config")) == JSON_OBJECT;
    return has_settings ? tower_for_model_type(known, root) : NULL;
}

bool tower_read_gelu(const settings *from, const char *key, bool *exact, bough_error *error) {
    slice name = slice_of(*exact ? "gelu" : "gelu_pytorch_tanh");
    if (!settings_text(from, key, &name, error)) return false;
    *exact = slice_is(name, "gelu");
    return *exact || slice_is(name, "gelu_pytorch_tanh") || slice_is(name, "gelu_new") ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s \"%s\" is not supported in a vision tower", key,
                printable(name).text);
}

static bool read_network(const json *root, model_config *out, model_layout *layout,
                         bough_error *error) {
    const tower_family *family = tower_family_of(out);
    const config_source source = {{json_get(root, "vision_config"), .prefix = "vision_config"},
                                  .root = root};
    const settings *from = &source.keys;
    const settings rope = {json_get(from->object, "rope_parameters"),
                           .prefix = "vision_config.rope_parameters"};
    const char *const keys[] = {family->layers_key ? family->layers_key : "num_hidden_layers",
                                "hidden_size", "intermediate_size",
                                family->heads_key ? family->heads_key : "num_attention_heads"};
    return mlx_read_config(root, &layout->packed, error) && read_sizes(from, keys, out, error) &&
           settings_float(from, "layer_norm_eps", 1e-30, 1, &out->norm_epsilon, error) &&
           settings_float(&rope, "rope_theta", 1, 1e30, &out->tower.rope_theta, error) &&
           tower_read_gelu(from, "hidden_act", &out->tower.exact_gelu, error) &&
           family->network.read_config(&source, out, layout, error);
}

/* `resample` has Pillow's numbers for the filters. */
static bool read_filter(const settings *from, bool *lanczos, bough_error *error) {
    enum { LANCZOS = 1, BICUBIC = 3 };
    int filter = *lanczos ? LANCZOS : BICUBIC;
    if (!settings_integer(from, "resample", 0, INT_MAX, &filter, error)) return false;
    *lanczos = filter == LANCZOS;
    return *lanczos || filter == BICUBIC ||
           FAIL(error, BOUGH_UNSUPPORTED, "resample %d is not supported (known: 1, 3)", filter);
}

static bool check_processor(const settings *from, const tower_config *config, bough_error *error) {
    int patch = config->patch;
    double factor = 1 / 255.0;
    if (!settings_integer(from, "patch_size", 1, INT_MAX, &patch, error)) return false;
    if (patch != config->patch)
        return FAIL(error, BOUGH_INVALID, "patch_size is %d, but config.json has %d", patch,
                    config->patch);
    return settings_expect(from, "merge_size", 2, error) &&
           settings_expect_flag(from, "do_resize", error) &&
           settings_expect_flag(from, "do_rescale", error) &&
           settings_expect_flag(from, "do_normalize", error) &&
           settings_number(from, "rescale_factor", 1 / 255.01, 1 / 254.99, &factor, error);
}

static bool read_processor(const settings *from, model_config *out, bough_error *error) {
    tower_config *tower = &out->tower;
    return check_processor(from, tower, error) && read_normalising(from, tower, error) &&
           read_filter(from, &tower->lanczos, error) &&
           tower_family_of(out)->read_processor(from, tower, error);
}

/* As in transformers, the older file counts only if the newer one has nothing on images. */
static bool load_processor(const char *folder, model_config *out, bough_error *error) {
    const char *name = "processor_config.json";
    json *newer, *older = NULL;
    bool ok = settings_load(folder, name, &newer, error);
    const json *found = json_get(newer, "image_processor");
    if (ok && !found) {
        name = "preprocessor_config.json";
        ok = settings_load(folder, name, &older, error);
        found = older;
    }
    ok = ok &&
         (read_processor(&(settings){found}, out, error) || FAIL_IN(error, "%s/%s", folder, name));
    json_free(newer);
    json_free(older);
    return ok;
}

bool tower_config_from_folder(const family_registry *known, const char *folder, const json *root,
                              model_config *out, model_layout *layout, bough_error *error) {
    const tower_family *family = tower_in_config(known, root);
    if (!family) return FAIL(error, BOUGH_UNSUPPORTED, "%s has no vision tower", folder);
    start_with_defaults(family, out);
    *layout = (model_layout){.in_folder = true, .tower = family};
    return (read_network(root, out, layout, error) || FAIL_IN(error, "%s/config.json", folder)) &&
           load_processor(folder, out, error);
}

/* ---- An mmproj GGUF ---- */

const tower_family *tower_in_gguf(const family_registry *known, const gguf *metadata,
                                  bough_error *error) {
    slice architecture = gguf_string(gguf_find(metadata, "general.architecture"), 0);
    if (!slice_is(architecture, "clip")) {
        error_set(error, BOUGH_INVALID,
                  "this is not an mmproj file: its architecture is \"%s\", not \"clip\"",
                  printable(architecture).text);
        return NULL;
    }
    slice type = gguf_string(gguf_find(metadata, "clip.vision.projector_type"), 0);
    if (!type.data) type = gguf_string(gguf_find(metadata, "clip.projector_type"), 0);
    buffer names = {0};
    const tower_family *found = NULL;
    for (const tower_family *const *each = known->towers; *each; each++) {
        const char *own = (*each)->network.gguf_name;
        if (slice_is(type, own)) found = *each;
        buffer_format(&names, "%s%s", each == known->towers ? "" : ", ", own);
    }
    if (!found)
        error_set(error, BOUGH_UNSUPPORTED,
                  "the projector type \"%s\" is not supported (known: %s)", printable(type).text,
                  buffer_view(&names).data);
    buffer_free(&names);
    return found;
}

bool tower_config_from_gguf(const gguf *metadata, const tower_family *family,
                            const tensor_index *stored, model_config *out, model_layout *layout,
                            bough_error *error) {
    static const char *const keys[] = {"block_count", "embedding_length", "feed_forward_length",
                                       "attention.head_count", "patch_size"};
    const config_source source = {{.metadata = metadata, .prefix = "clip.vision"},
                                  .stored = stored};
    const settings *from = &source.keys;
    start_with_defaults(family, out);
    *layout = (model_layout){.tower = family};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!settings_require(from, keys[i], error)) return false;
    return read_sizes(from, keys, out, error) && read_normalising(from, &out->tower, error) &&
           settings_float(from, "attention.layer_norm_epsilon", 1e-30, 1, &out->norm_epsilon,
                          error) &&
           family->network.read_config(&source, out, layout, error);
}

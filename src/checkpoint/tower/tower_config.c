#include "checkpoint/tower/tower_config.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/config/config.h"
#include "checkpoint/config/settings.h"

#include <limits.h>
#include <math.h>

static const struct {
    const char *name, *model_type, *projector_type;
    const char *layers_key, *heads_key, *frames_key; /* in vision_config */
    /* The released models' values, for what a file leaves out. */
    tower_config usual;
} FAMILIES[TOWER_FAMILIES] = {
    {"Qwen3.5",
     "qwen3_5",
     "qwen3vl_merger",
     "depth",
     "num_heads",
     "temporal_patch_size",
     {TOWER_QWEN35, 27, 1152, 4304, 16, 16, 2, .norm_epsilon = 1e-6F, .least_pixels = 1 << 16,
      .most_pixels = 1 << 24}},
    {"MiniCPM-V 4.7",
     "minicpmv4_7",
     "minicpmv4_7",
     "num_hidden_layers",
     "num_attention_heads",
     NULL,
     {TOWER_MINICPM, 27, 1152, 4304, 16, 14, 1, .norm_epsilon = 1e-6F, .slice_side = 448,
      .most_slices = 9, .merged_after = 6, .numbered = true}},
    {"Muse Glimmer",
     "muse_glimmer",
     "muse-glimmer",
     "num_hidden_layers",
     "num_attention_heads",
     "patch_temporal",
     {TOWER_MUSE, 50, 1536, 8960, 16, 14, 2, .norm_epsilon = 1e-5F, .exact_gelu = true,
      .lanczos = true, .most_rows = 4096}},
};

const char *tower_family_name(tower_family kind) { return FAMILIES[kind].name; }

static void start_with_usual(tower_family kind, tower_config *out) {
    *out = FAMILIES[kind].usual;
    out->rope_theta = 1e4F;
    for (int c = 0; c < 3; c++) out->mean[c] = out->deviation[c] = 0.5F;
}

/* `keys` are the format's names for layers, hidden, feed_forward and heads. */
static bool read_sizes(const settings *from, const char *const keys[4], tower_config *out,
                       bough_error *error) {
    if (!settings_integer(from, keys[0], 1, MAX_LAYERS, &out->layers, error) ||
        !settings_integer(from, keys[1], 1, MAX_WIDTH / 4, &out->hidden, error) ||
        !settings_integer(from, keys[2], 1, MAX_WIDTH / 4, &out->feed_forward, error) ||
        !settings_integer(from, keys[3], 1, MAX_HEADS, &out->heads, error) ||
        !settings_integer(from, "patch_size", 1, MAX_PATCH_SIDE, &out->patch, error))
        return false;
    for (int i = 0; i < out->layers; i++)
        out->windowed[i] = out->family == TOWER_MUSE && i % 4 != 3 && i != out->layers - 1;
    return (out->hidden % (4 * out->heads) == 0 && out->hidden / out->heads <= MAX_HEAD_SIZE) ||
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
static bool read_preparation(const settings *from, tower_config *out, bough_error *error) {
    return read_colours(from, "image_mean", -1e3, out->mean, error) &&
           read_colours(from, "image_std", 1e-3, out->deviation, error) &&
           settings_integer(from, "max_slice_nums", 1, MAX_SLICES, &out->most_slices, error);
}

static bool check_merge(const tower_config *config, bough_error *error) {
    return config->merged_after < config->layers ||
           FAIL(error, BOUGH_INVALID, "the vision tower merges after layer %d, but has only %d",
                config->merged_after, config->layers);
}

static bool refuse_deepstack(bough_error *error) {
    return FAIL(error, BOUGH_UNSUPPORTED,
                "a vision tower with deepstack layers, as Qwen3-VL's has, is not supported");
}

/* ---- A folder ---- */

bool tower_config_is_in(const json *root, tower_family *kind) {
    slice type = json_string(json_get(root, "model_type"));
    if (json_kind_of(json_get(root, "vision_config")) != JSON_OBJECT) return false;
    for (*kind = 0; *kind < TOWER_FAMILIES; (*kind)++)
        if (slice_starts_with(type, FAMILIES[*kind].model_type)) return true;
    return false;
}

static bool read_gelu(const settings *from, const char *key, bool *exact, bough_error *error) {
    slice name = slice_of(*exact ? "gelu" : "gelu_pytorch_tanh");
    if (!settings_text(from, key, &name, error)) return false;
    *exact = slice_is(name, "gelu");
    return *exact || slice_is(name, "gelu_pytorch_tanh") || slice_is(name, "gelu_new") ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s \"%s\" is not supported in a vision tower", key,
                printable(name).text);
}

static bool read_windows(const settings *from, tower_config *out, bough_error *error) {
    const json *types = json_get(from->object, "layer_types");
    for (int i = 0; types && i < out->layers; i++) {
        slice type = json_string(json_at(types, (size_t)i));
        out->windowed[i] = slice_is(type, "window_attention");
        if (json_count(types) != (size_t)out->layers ||
            (!out->windowed[i] && !slice_is(type, "full_attention")))
            return FAIL(error, BOUGH_INVALID,
                        "vision_config.layer_types must have window_attention or full_attention "
                        "for each of %d layers",
                        out->layers);
    }
    return true;
}

static bool read_muse(const settings *top, const settings *from, tower_config *out,
                      bough_error *error) {
    bool exact = true;
    return read_windows(from, out, error) && settings_expect(from, "merge_size", 2, error) &&
           read_gelu(top, "projector_hidden_act", &exact, error) &&
           (exact || FAIL(error, BOUGH_UNSUPPORTED, "projector_hidden_act must be gelu"));
}

static bool expect_two_by_two(const settings *from, const char *key, bough_error *error) {
    const json *sides = json_get(from->object, key);
    return !sides ||
           (json_integer(json_at(sides, 0), 0) == 2 && json_integer(json_at(sides, 1), 0) == 2) ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s other than [2, 2] is not supported", key);
}

static bool read_minicpm(const settings *top, const settings *from, tower_config *out,
                         bough_error *error) {
    return settings_integer(top, "insert_layer_id", 0, MAX_LAYERS, &out->merged_after, error) &&
           settings_expect(top, "merger_times", 1, error) &&
           expect_two_by_two(top, "merge_kernel_size", error) &&
           expect_two_by_two(from, "window_kernel_size", error);
}

static bool read_network(const json *root, tower_config *out, bough_error *error) {
    const settings top = {root},
                   from = {json_get(root, "vision_config"), .prefix = "vision_config"};
    const settings rope = {json_get(from.object, "rope_parameters"),
                           .prefix = "vision_config.rope_parameters"};
    const char *frames_key = FAMILIES[out->family].frames_key;
    const char *const keys[] = {FAMILIES[out->family].layers_key, "hidden_size",
                                "intermediate_size", FAMILIES[out->family].heads_key};
    if (json_count(json_get(from.object, "deepstack_visual_indexes")))
        return refuse_deepstack(error);
    return read_sizes(&from, keys, out, error) &&
           (!frames_key ||
            settings_integer(&from, frames_key, 1, MAX_FRAMES, &out->frames, error)) &&
           settings_float(&from, "layer_norm_eps", 1e-30, 1, &out->norm_epsilon, error) &&
           settings_float(&rope, "rope_theta", 1, 1e30, &out->rope_theta, error) &&
           read_gelu(&from, "hidden_act", &out->exact_gelu, error) &&
           settings_expect(&from, "spatial_merge_size", 2, error) &&
           (out->family != TOWER_MUSE || read_muse(&top, &from, out, error)) &&
           (out->family != TOWER_MINICPM || read_minicpm(&top, &from, out, error));
}

static bool read_mode(const settings *from, bool *merges_twice, bough_error *error) {
    slice mode = slice_of(*merges_twice ? "16x" : "4x");
    if (!settings_text(from, "downsample_mode", &mode, error)) return false;
    *merges_twice = slice_is(mode, "16x");
    return *merges_twice || slice_is(mode, "4x") ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "downsample_mode \"%s\" is not supported (known: 16x, 4x)", printable(mode).text);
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

static bool read_processor(const json *object, tower_config *out, bool *merges_twice,
                           bough_error *error) {
    const settings from = {object}, size = {json_get(object, "size"), .prefix = "size"};
    bool slices = true;
    bool ok = check_processor(&from, out, error) && read_preparation(&from, out, error) &&
              read_filter(&from, &out->lanczos, error) && read_mode(&from, merges_twice, error) &&
              settings_integer(&size, "shortest_edge", 1, INT_MAX, &out->least_pixels, error) &&
              settings_integer(&size, "longest_edge", 1, INT_MAX, &out->most_pixels, error) &&
              settings_integer(&from, "min_pixels", 1, INT_MAX, &out->least_pixels, error) &&
              settings_integer(&from, "max_pixels", 1, INT_MAX, &out->most_pixels, error) &&
              settings_integer(&from, "max_image_tokens", 1, INT_MAX, &out->most_rows, error) &&
              settings_integer(&from, "scale_resolution", 1, 1 << 14, &out->slice_side, error) &&
              settings_flag(&from, "use_image_id", &out->numbered, error) &&
              settings_flag(&from, "slice_mode", &slices, error);
    if (!slices) out->most_slices = 1;
    return ok;
}

/* As in transformers, the older file counts only if the newer one has nothing on images. */
static bool load_processor(const char *folder, tower_config *out, bool *merges_twice,
                           bough_error *error) {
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
         (read_processor(found, out, merges_twice, error) || FAIL_IN(error, "%s/%s", folder, name));
    json_free(newer);
    json_free(older);
    return ok;
}

bool tower_config_from_folder(const char *folder, const json *root, tower_config *out,
                              bough_error *error) {
    tower_family kind;
    if (!tower_config_is_in(root, &kind))
        return FAIL(error, BOUGH_UNSUPPORTED, "%s has no vision tower", folder);
    start_with_usual(kind, out);
    bool merges_twice = true;
    if (!read_network(root, out, error) || !read_mode(&(settings){root}, &merges_twice, error))
        return FAIL_IN(error, "%s/config.json", folder);
    if (!load_processor(folder, out, &merges_twice, error)) return false;
    if (kind != TOWER_MINICPM || !merges_twice) out->merged_after = -1;
    return check_merge(out, error) || FAIL_IN(error, "%s/config.json", folder);
}

/* ---- An mmproj GGUF ---- */

static bool find_projector(const gguf *metadata, tower_family *kind, bough_error *error) {
    slice architecture = gguf_string(gguf_find(metadata, "general.architecture"), 0);
    if (!slice_is(architecture, "clip"))
        return FAIL(error, BOUGH_INVALID,
                    "this is not an mmproj file: its architecture is \"%s\", not \"clip\"",
                    printable(architecture).text);
    slice type = gguf_string(gguf_find(metadata, "clip.vision.projector_type"), 0);
    if (!type.data) type = gguf_string(gguf_find(metadata, "clip.projector_type"), 0);
    for (*kind = 0; *kind < TOWER_FAMILIES; (*kind)++)
        if (slice_is(type, FAMILIES[*kind].projector_type)) return true;
    return FAIL(error, BOUGH_UNSUPPORTED,
                "the projector type \"%s\" is not supported (known: %s, %s, %s)",
                printable(type).text, FAMILIES[0].projector_type, FAMILIES[1].projector_type,
                FAMILIES[2].projector_type);
}

/* llama.cpp's converter puts these under keys that mean other things elsewhere. */
static bool read_minicpm_keys(const settings *from, tower_config *out, bough_error *error) {
    int factor = 4;
    if (!settings_integer(from, "image_size", 1, 1 << 14, &out->slice_side, error) ||
        !settings_integer(from, "wa_layer_indexes", 0, MAX_LAYERS, &out->merged_after, error) ||
        !settings_integer(from, "projector.scale_factor", 2, 4, &factor, error))
        return false;
    if (factor == 3)
        return FAIL(error, BOUGH_INVALID, "clip.vision.projector.scale_factor must be 2 or 4");
    if (factor == 2) out->merged_after = -1;
    return check_merge(out, error);
}

bool tower_config_from_gguf(const gguf *metadata, tower_config *out, bough_error *error) {
    static const char *const keys[] = {"block_count", "embedding_length", "feed_forward_length",
                                       "attention.head_count", "patch_size"};
    const settings from = {.metadata = metadata, .prefix = "clip.vision"};
    tower_family kind;
    if (!find_projector(metadata, &kind, error)) return false;
    start_with_usual(kind, out);
    if (kind != TOWER_MINICPM) out->merged_after = -1;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!settings_require(&from, keys[i], error)) return false;
    const gguf_value *deep = settings_in_metadata(&from, "is_deepstack_layers");
    for (size_t i = 0; i < gguf_count(deep); i++)
        if (gguf_integer(deep, i, 0)) return refuse_deepstack(error);
    /* Under this key, a Qwen file has the epsilon of its text model. */
    const char *epsilon = "attention.layer_norm_epsilon";
    return read_sizes(&from, keys, out, error) && read_preparation(&from, out, error) &&
           settings_expect(&from, "spatial_merge_size", 2, error) &&
           settings_integer(&from, "image_min_pixels", 1, INT_MAX, &out->least_pixels, error) &&
           settings_integer(&from, "image_max_pixels", 1, INT_MAX, &out->most_pixels, error) &&
           (kind == TOWER_QWEN35 ||
            settings_float(&from, epsilon, 1e-30, 1, &out->norm_epsilon, error)) &&
           (kind != TOWER_MINICPM || read_minicpm_keys(&from, out, error));
}

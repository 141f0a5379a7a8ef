#include "checkpoint/config/rope.h"

#include "base/numbers.h"
#include "base/printable.h"

#include <math.h>

/* Bounds that keep every frequency finite, far outside what any model uses. */
static const double SMALLEST = 1e-6, LARGEST = 1e6, MIN_BASE = 2, MAX_BASE = 1e15;

typedef enum { SCALING_NONE, SCALING_LINEAR, SCALING_LLAMA3, SCALING_YARN } scaling_kind;

typedef struct {
    scaling_kind kind;
    int dimensions;
    double base, factor;
    int trained;                    /* the context before scaling */
    double low_factor, high_factor; /* llama3 */
    double beta_fast, beta_slow;    /* YaRN, as are the rest */
    double scale;                   /* 0: YaRN's own formula */
    bool truncate;
} scaling;

static scaling scaling_defaults(const model_config *config) {
    return (scaling){.dimensions = config->head_size,
                     .base = 10000,
                     .factor = 1,
                     .trained = config->context,
                     .beta_fast = 32,
                     .beta_slow = 1,
                     .truncate = true};
}

/* Llama 3's scaling divides low frequencies by the factor, keeps high ones, and interpolates
 * between them. */
static float llama3_frequency(const scaling *how, float plain) {
    float wavelength = 1 / plain * (float)(2 * M_PI), factor = (float)how->factor;
    if (wavelength > (float)(how->trained / how->low_factor)) return plain / factor;
    if (wavelength < (float)(how->trained / how->high_factor)) return plain;
    float kept = (1 / wavelength * (float)how->trained - (float)how->low_factor) /
                 (float)(how->high_factor - how->low_factor);
    return (1 - kept) * plain / factor + kept * plain;
}

/* The index of the pair that makes this many full rotations over the trained context. */
static double yarn_pair(const scaling *how, int dimensions, double turns) {
    return dimensions * log(how->trained / (turns * 2 * M_PI)) / (2 * log(how->base));
}

static float yarn_frequency(const scaling *how, int dimensions, int pair, float period) {
    double low = yarn_pair(how, dimensions, how->beta_fast);
    double high = yarn_pair(how, dimensions, how->beta_slow);
    low = fmax(how->truncate ? floor(low) : low, 0);
    high = fmin(how->truncate ? ceil(high) : high, dimensions - 1);
    float ramp = ((float)pair - (float)low) / (float)(low == high ? 0.001 : high - low);
    float kept = 1 - fminf(fmaxf(ramp, 0), 1);
    return 1 / ((float)how->factor * period) * (1 - kept) + 1 / period * kept;
}

static double yarn_scale(double factor, double strength) {
    return factor > 1 ? 0.1 * strength * log(factor) + 1 : 1;
}

static void apply(const scaling *how, model_config *config) {
    rope_config *rope = &config->rope;
    *rope = (rope_config){.dimensions = how->dimensions, .scale = 1};
    for (int j = 0; j < rope->dimensions / 2; j++) {
        double exponent = (float)(2 * j) / (float)rope->dimensions, base = (float)how->base;
        float period = (float)pow(base, exponent), *out = &rope->frequency[j];
        switch (how->kind) {
        case SCALING_NONE: *out = 1 / period; break;
        case SCALING_LINEAR: *out = 1 / period / (float)how->factor; break;
        case SCALING_LLAMA3: *out = llama3_frequency(how, 1 / period); break;
        case SCALING_YARN: *out = yarn_frequency(how, rope->dimensions, j, period); break;
        }
    }
    if (how->kind != SCALING_YARN) return;
    rope->scale = (float)(how->scale > 0 ? how->scale : yarn_scale(how->factor, 1));
    /* Qwen's recipe adds YaRN to a config and leaves max_position_embeddings as it was. */
    config->context = (int)fmax(config->context, fmin(how->trained * how->factor, MAX_CONTEXT));
}

static bool refuse_kind(slice name, bough_error *error) {
    return FAIL(error, BOUGH_UNSUPPORTED,
                "the RoPE type \"%s\" is not supported (known: linear, llama3, yarn)",
                printable(name).text);
}

static bool read_positive(const settings *from, const char *key, double *value,
                          bough_error *error) {
    return settings_number(from, key, SMALLEST, LARGEST, value, error);
}

static bool require_positive(const settings *from, const char *key, double *value,
                             bough_error *error) {
    return settings_require(from, key, error) && read_positive(from, key, value, error);
}

static bool check_dimensions(const scaling *how, bough_error *error) {
    return (how->dimensions >= 2 && how->dimensions % 2 == 0) ||
           FAIL(error, BOUGH_INVALID,
                "RoPE would turn %d dimensions; it needs an even number from 2", how->dimensions);
}

/* Interleaved M-RoPE: the pairs go to the three axes in turn, until an axis has as
 * many as its section states. The remaining pairs go to the first axis. */
static bool deal_axes(const settings *from, const char *key, rope_config *rope,
                      bough_error *error) {
    static const int usual[] = {11, 11, 10};
    const gguf_value *stored = settings_in_metadata(from, key);
    const json *listed = from->metadata ? NULL : json_get(from->object, key);
    for (int axis = 1; axis < (int)COUNT_OF(usual); axis++) {
        int64_t pairs = usual[axis];
        if (stored) pairs = gguf_integer(stored, (size_t)axis, -1);
        if (listed) pairs = json_integer(json_at(listed, (size_t)axis), -1);
        if (pairs < 0) return FAIL(error, BOUGH_INVALID, "%s must list three counts", key);
        for (int j = axis; j < rope->dimensions / 2 && j / 3 < pairs; j += 3)
            rope->axis[j] = (uint8_t)axis;
    }
    return true;
}

/* ---- config.json ---- */

static bool read_share(const settings *from, const rope_rules *rules, double *share,
                       bough_error *error) {
    const char *key = "partial_rotary_factor";
    if (rules->ignores_share) return true;
    return rules->share > 0 ? settings_number(from, key, 0, 1, share, error)
                            : settings_expect(from, key, 1, error);
}

static bool read_llama3(const settings *from, scaling *how, bough_error *error) {
    how->kind = SCALING_LLAMA3;
    return require_positive(from, "factor", &how->factor, error) &&
           require_positive(from, "low_freq_factor", &how->low_factor, error) &&
           require_positive(from, "high_freq_factor", &how->high_factor, error) &&
           (how->high_factor > how->low_factor ||
            FAIL(error, BOUGH_INVALID, "high_freq_factor must be above low_freq_factor"));
}

static bool read_yarn(const settings *from, int context, scaling *how, bough_error *error) {
    double strength = 0, undone = 0;
    how->kind = SCALING_YARN;
    how->factor = (double)context / how->trained;
    bool ok = read_positive(from, "factor", &how->factor, error) &&
              read_positive(from, "beta_fast", &how->beta_fast, error) &&
              read_positive(from, "beta_slow", &how->beta_slow, error) &&
              read_positive(from, "attention_factor", &how->scale, error) &&
              settings_number(from, "mscale", 0, LARGEST, &strength, error) &&
              settings_number(from, "mscale_all_dim", 0, LARGEST, &undone, error) &&
              settings_flag(from, "truncate", &how->truncate, error);
    if (how->scale == 0 && strength > 0 && undone > 0)
        how->scale = yarn_scale(how->factor, strength) / yarn_scale(how->factor, undone);
    return ok;
}

static bool read_kind(const settings *from, int context, scaling *how, bough_error *error) {
    slice name = slice_of("default");
    if (!settings_text(from, "type", &name, error) ||
        !settings_text(from, "rope_type", &name, error))
        return false;
    if (slice_is(name, "default")) return true;
    if (slice_is(name, "llama3")) return read_llama3(from, how, error);
    if (slice_is(name, "yarn")) return read_yarn(from, context, how, error);
    if (!slice_is(name, "linear")) return refuse_kind(name, error);
    how->kind = SCALING_LINEAR;
    return require_positive(from, "factor", &how->factor, error);
}

/* transformers 4 has rope_theta beside rope_scaling; 5 has everything in rope_parameters. */
bool rope_from_json(const json *root, const rope_rules *rules, model_config *config,
                    bough_error *error) {
    const json *old = json_get(root, "rope_scaling");
    bool is_old = old && (json_kind_of(old) != JSON_OBJECT || json_count(old) > 0);
    const char *key = is_old ? "rope_scaling" : "rope_parameters";
    const char *trained = "original_max_position_embeddings";
    const settings outer = {root}, inner = {json_get(root, key), .prefix = key};
    if (inner.object && json_kind_of(inner.object) != JSON_OBJECT)
        return FAIL(error, BOUGH_INVALID, "%s must be an object", key);
    for (json_member member = {0}; json_next(inner.object, &member);)
        if (json_kind_of(member.value) == JSON_OBJECT)
            return FAIL(error, BOUGH_UNSUPPORTED, "%s by layer type is not supported", key);
    scaling how = scaling_defaults(config);
    /* A rope_scaling block added to a newer config keeps the base that the model was saved with. */
    const settings saved = {json_get(root, "rope_parameters"), .prefix = "rope_parameters"};
    double share = rules->share > 0 ? rules->share : 1;
    if (rules->base > 0) how.base = rules->base;
    bool ok =
        settings_number(&outer, "rope_theta", MIN_BASE, MAX_BASE, &how.base, error) &&
        settings_number(&saved, "rope_theta", MIN_BASE, MAX_BASE, &how.base, error) &&
        settings_number(&inner, "rope_theta", MIN_BASE, MAX_BASE, &how.base, error) &&
        settings_integer(&inner, trained, 1, MAX_CONTEXT, &how.trained, error) &&
        settings_integer(&outer, trained, 1, MAX_CONTEXT, &how.trained, error) &&
        read_share(&outer, rules, &share, error) && read_share(&saved, rules, &share, error) &&
        read_share(&inner, rules, &share, error) && read_kind(&inner, config->context, &how, error);
    how.dimensions = (int)(config->head_size * share);
    if (!ok || !check_dimensions(&how, error)) return false;
    apply(&how, config);
    const char *sections = "mrope_section";
    return !rules->has_axes || deal_axes(settings_has(&inner, sections) ? &inner : &saved, sections,
                                         &config->rope, error);
}

/* ---- GGUF ---- */

static bool read_gguf_yarn(const settings *from, scaling *how, bough_error *error) {
    how->kind = SCALING_YARN;
    bool ok = settings_integer(from, "rope.scaling.original_context_length", 1, MAX_CONTEXT,
                               &how->trained, error) &&
              read_positive(from, "rope.scaling.yarn_beta_fast", &how->beta_fast, error) &&
              read_positive(from, "rope.scaling.yarn_beta_slow", &how->beta_slow, error) &&
              read_positive(from, "rope.scaling.yarn_attn_factor", &how->scale, error) &&
              settings_expect(from, "rope.scaling.yarn_ext_factor", 1, error) &&
              settings_expect(from, "rope.scaling.yarn_log_multiplier", 0, error);
    /* The converter stores two settings under this key: transformers' attention_factor, which YaRN
     * keeps at 1 or more, and an attn_factor below 1, which transformers ignores. */
    if (how->scale < 1) how->scale = 0;
    return ok;
}

static bool read_gguf_kind(const settings *from, scaling *how, bough_error *error) {
    slice name = slice_of("linear");
    if (!settings_text(from, "rope.scaling.type", &name, error) ||
        !settings_number(from, "rope.scale_linear", 0, LARGEST, &how->factor, error) ||
        !settings_number(from, "rope.scaling.factor", 0, LARGEST, &how->factor, error))
        return false;
    if (how->factor < SMALLEST) how->factor = 1; /* 0 stands for "not scaled" */
    if (slice_is(name, "yarn")) return read_gguf_yarn(from, how, error);
    if (slice_is(name, "linear")) how->kind = SCALING_LINEAR;
    return how->kind == SCALING_LINEAR || slice_is(name, "none") || refuse_kind(name, error);
}

/* GGUF stores llama3 scaling as a divisor for each frequency. */
static bool divide(const stored_tensor *divisors, rope_config *rope, bough_error *error) {
    float values[COUNT_OF(rope->frequency)];
    int pairs = rope->dimensions / 2;
    if (divisors->type != TYPE_F32 || divisors->rows != 1 || divisors->columns != pairs)
        return FAIL(error, BOUGH_INVALID, "%s must be %d F32 values", divisors->name, pairs);
    if (!file_read_at(divisors->in, divisors->offset, values, store_bytes(divisors), error))
        return false;
    for (int j = 0; j < pairs; j++) {
        if (!isfinite(values[j]) || values[j] < SMALLEST)
            return FAIL(error, BOUGH_INVALID, "%s holds %g, which cannot divide a frequency",
                        divisors->name, values[j]);
        rope->frequency[j] /= values[j];
    }
    return true;
}

bool rope_from_gguf(const settings *from, const rope_rules *rules, const stored_tensor *divisors,
                    model_config *config, bough_error *error) {
    scaling how = scaling_defaults(config);
    double extra_scale = 1;
    const char *count = "rope.dimension_count";
    bool counted =
        rules->share > 0
            ? settings_integer(from, count, 2, config->head_size, &how.dimensions, error)
            : rules->ignores_share || settings_expect(from, count, config->head_size, error);
    const char *base = rules->gguf_base_key;
    if (!base || !settings_has(from, base)) base = "rope.freq_base";
    if (!counted || !check_dimensions(&how, error) ||
        !settings_number(from, base, MIN_BASE, MAX_BASE, &how.base, error) ||
        !settings_expect(from, "rope.scaling.alpha", 0, error) ||
        !read_positive(from, "rope.scaling.attn_factor", &extra_scale, error) ||
        !read_gguf_kind(from, &how, error))
        return false;
    apply(&how, config);
    config->rope.scale *= (float)extra_scale;
    if (rules->has_axes && !deal_axes(from, "rope.dimension_sections", &config->rope, error))
        return false;
    return !divisors || divide(divisors, &config->rope, error);
}

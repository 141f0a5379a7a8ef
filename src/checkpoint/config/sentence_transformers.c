#include "checkpoint/config/sentence_transformers.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/printable.h"

#include <math.h>

/* Older files have a flag for each mode, and newer ones name it. */
static bool read_pooling(const json *root, pooling_kind *out, bough_error *error) {
    static const struct {
        const char *flag, *name;
        pooling_kind kind;
    } modes[] = {
        {"pooling_mode_mean_tokens", "mean", POOLING_MEAN},
        {"pooling_mode_cls_token", "cls", POOLING_FIRST},
        {"pooling_mode_lasttoken", "lasttoken", POOLING_LAST},
        {"pooling_mode_max_tokens", "max", POOLING_MAX},
        {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
        {"pooling_mode_weightedmean_tokens", "weightedmean"},
    };
    const json *named = json_get(root, "pooling_mode");
    if (json_kind_of(named) == JSON_ARRAY && json_count(named) == 1) named = json_at(named, 0);
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (named ? !slice_is(json_string(named), modes[i].name)
                  : !json_flag(json_get(root, modes[i].flag), false))
            continue;
        *out = modes[i].kind;
        count++;
    }
    return (count == 1 && *out) || FAIL(error, BOUGH_UNSUPPORTED,
                                        "the pooling must be one of mean, cls, lasttoken and max");
}

static bool load_pooling(const char *folder, slice place, pooling_kind *out, bough_error *error) {
    if (!place.length || place.data[0] == '.' || memchr(place.data, '/', place.length))
        return FAIL(error, BOUGH_INVALID, "%s/modules.json: \"%s\" is not a folder beside it",
                    folder, printable(place).text);
    char *path = memory_format(error, "%s/%s/config.json", folder, place.data);
    json *root = NULL;
    bool ok = path && json_load(path, &root, error) &&
              (read_pooling(root, out, error) || FAIL_IN(error, "%s", path));
    json_free(root);
    free(path);
    return ok;
}

static bool read_module(const char *folder, const json *module, pooling_kind *out,
                        bough_error *error) {
    slice type = json_string(json_get(module, "type"));
    if (slice_ends_with(type, ".Pooling"))
        return load_pooling(folder, json_string(json_get(module, "path")), out, error);
    return slice_ends_with(type, ".Transformer") || slice_ends_with(type, ".Normalize") ||
           FAIL(error, BOUGH_UNSUPPORTED, "%s/modules.json: the module \"%s\" is not supported",
                folder, printable(type).text);
}

/* Without modules.json the pooling is the mean, as in sentence-transformers. */
static bool read_modules(const char *folder, pooling_kind *out, bough_error *error) {
    char *path = memory_format(error, "%s/modules.json", folder);
    json *modules = NULL;
    bool ok = path && (!path_is_file(path) || json_load(path, &modules, error));
    if (modules && json_kind_of(modules) != JSON_ARRAY)
        ok = FAIL(error, BOUGH_INVALID, "%s holds %s, not an array", path, json_kind_name(modules));
    for (size_t i = 0; ok && i < json_count(modules); i++)
        ok = read_module(folder, json_at(modules, i), out, error);
    json_free(modules);
    free(path);
    return ok;
}

/* Leaves *length alone if the file does not state one. */
static bool read_length(const char *folder, const char *name, const char *key, double *length,
                        bough_error *error) {
    json *root;
    bool ok = settings_load(folder, name, &root, error) &&
              (settings_number(&(settings){root}, key, LEAST_POSITIONS, INFINITY, length, error) ||
               FAIL_IN(error, "%s/%s", folder, name));
    json_free(root);
    return ok;
}

bool sentence_transformers_read(const char *folder, model_config *config, bough_error *error) {
    double length = config->context;
    if (!read_length(folder, "tokenizer_config.json", "model_max_length", &length, error) ||
        !read_length(folder, "sentence_bert_config.json", "max_seq_length", &length, error))
        return false;
    config->context = (int)MIN(length, config->context);
    return read_modules(folder, &config->embedding.pooling, error);
}

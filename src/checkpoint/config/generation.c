#include "checkpoint/config/generation.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "checkpoint/config/settings.h"

#include <limits.h>

enum { MAX_TEMPLATE_BYTES = 1 << 20 };

static const text_config DEFAULTS = {
    .sampling = {.temperature = 0.7F, .top_p = 0.95F, .repeat_penalty = 1, .repeat_last_n = 64}};

static bool read_sampling(const settings *from, const char *temperature, const char *penalty,
                          bough_sampling *out, bough_error *error) {
    bool ok = settings_float(from, temperature, 0, 100, &out->temperature, error) &&
              settings_integer(from, "top_k", -1, INT_MAX, &out->top_k, error) &&
              settings_float(from, "top_p", 0, 1, &out->top_p, error) &&
              settings_float(from, "min_p", 0, 1, &out->min_p, error) &&
              settings_float(from, penalty, 0, 100, &out->repeat_penalty, error);
    out->top_k = MAX(out->top_k, 0); /* vLLM spells "off" as -1 */
    return ok;
}

/* An id outside the vocabulary is never generated, so it is left out. */
static bool add_stop(int64_t id, int vocabulary, text_config *out, bough_error *error) {
    if (id < 0 || id >= vocabulary) return true;
    for (int i = 0; i < out->stop_count; i++)
        if (out->stop_tokens[i] == id) return true;
    if (out->stop_count == COUNT_OF(out->stop_tokens))
        return FAIL(error, BOUGH_UNSUPPORTED, "more than %d stop tokens", out->stop_count);
    out->stop_tokens[out->stop_count++] = (bough_token)id;
    return true;
}

/* Sets *place unless it is already set, so the first template wins. An empty text is ignored. */
static bool keep_template(slice text, const char **place, bough_error *error) {
    if (*place || text.length == 0) return true;
    if (text.length > MAX_TEMPLATE_BYTES)
        return FAIL(error, BOUGH_INVALID, "the chat template is larger than the limit of %d bytes",
                    MAX_TEMPLATE_BYTES);
    if (memchr(text.data, 0, text.length) || utf8_valid_length(text) < text.length)
        return FAIL(error, BOUGH_INVALID, "the chat template is not UTF-8 text");
    *place = memory_text(text.data, text.length, error);
    return *place != NULL;
}

/* ---- A Hugging Face folder ---- */

static bool read_json_stops(const json *root, int vocabulary, text_config *out,
                            bough_error *error) {
    const json *ids = json_get(root, "eos_token_id");
    bool is_list = json_kind_of(ids) == JSON_ARRAY;
    for (size_t i = 0; ids && i < (is_list ? json_count(ids) : 1); i++) {
        const json *id = is_list ? json_at(ids, i) : ids;
        if (json_kind_of(id) != JSON_INTEGER)
            return FAIL(error, BOUGH_INVALID, "eos_token_id must be an integer or a list of them");
        if (!add_stop(json_integer(id, -1), vocabulary, out, error)) return false;
    }
    return true;
}

static bool read_generation_config(const json *root, int vocabulary, text_config *out,
                                   bough_error *error) {
    const settings from = {root};
    bool samples = true;
    if (!read_sampling(&from, "temperature", "repetition_penalty", &out->sampling, error) ||
        !settings_flag(&from, "do_sample", &samples, error))
        return false;
    if (!samples) out->sampling.temperature = 0;
    /* transformers penalises every token in the context. */
    if (out->sampling.repeat_penalty != 1) out->sampling.repeat_last_n = -1;
    return read_json_stops(root, vocabulary, out, error);
}

static bool read_template_file(const char *folder, const char *name, const char **place,
                               bough_error *error) {
    char *path = memory_format(error, "%s/%s", folder, name);
    if (!path) return false;
    buffer text = {0};
    bool ok = !path_is_file(path) || file_read_all(path, MAX_TEMPLATE_BYTES, &text, error);
    file_clean_text(&text);
    ok = ok && (keep_template(buffer_view(&text), place, error) || FAIL_IN(error, "%s", path));
    buffer_free(&text);
    free(path);
    return ok;
}

/* One string, or a list of {"name", "template"}. */
static bool read_json_templates(const json *root, text_config *out, bough_error *error) {
    const json *value = json_get(root, "chat_template");
    if (json_kind_of(value) == JSON_STRING)
        return keep_template(json_string(value), &out->chat_template, error);
    if (value && json_kind_of(value) != JSON_ARRAY)
        return FAIL(error, BOUGH_INVALID, "chat_template must be a string or a list");
    for (size_t i = 0; i < json_count(value); i++) {
        slice name = json_string(json_get(json_at(value, i), "name"));
        slice text = json_string(json_get(json_at(value, i), "template"));
        const char **place = slice_is(name, "default")    ? &out->chat_template
                             : slice_is(name, "tool_use") ? &out->tool_chat_template
                                                          : NULL;
        if (place && !keep_template(text, place, error)) return false;
    }
    return true;
}

/* As in transformers, template files replace all that tokenizer_config.json holds. */
static bool read_templates(const char *folder, text_config *out, bough_error *error) {
    if (!read_template_file(folder, "chat_template.jinja", &out->chat_template, error) ||
        !read_template_file(folder, "additional_chat_templates/tool_use.jinja",
                            &out->tool_chat_template, error))
        return false;
    if (out->chat_template) return true;
    json *root;
    bool ok = settings_load(folder, "tokenizer_config.json", &root, error) &&
              (read_json_templates(root, out, error) ||
               FAIL_IN(error, "%s/tokenizer_config.json", folder));
    json_free(root);
    return ok;
}

bool generation_from_folder(const char *folder, const json *config, int vocabulary,
                            text_config *out, bough_error *error) {
    *out = DEFAULTS;
    json *root;
    bool ok = settings_load(folder, "generation_config.json", &root, error) &&
              (read_generation_config(root, vocabulary, out, error) ||
               FAIL_IN(error, "%s/generation_config.json", folder));
    json_free(root);
    return ok &&
           ((read_json_stops(config, vocabulary, out, error) &&
             read_json_stops(json_get(config, "text_config"), vocabulary, out, error)) ||
            FAIL_IN(error, "%s/config.json", folder)) &&
           read_templates(folder, out, error);
}

/* ---- GGUF ---- */

bool generation_from_gguf(const gguf *metadata, int vocabulary, text_config *out,
                          bough_error *error) {
    static const char *const stops[] = {"tokenizer.ggml.eos_token_id",
                                        "tokenizer.ggml.eot_token_id",
                                        "tokenizer.ggml.eom_token_id"};
    const settings sampling = {.metadata = metadata, .prefix = "general.sampling"};
    const settings tokenizer = {.metadata = metadata, .prefix = "tokenizer"};
    *out = DEFAULTS;
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        if (!add_stop(gguf_integer(gguf_find(metadata, stops[i]), 0, -1), vocabulary, out, error))
            return false;
    slice plain = {0}, with_tools = {0};
    return read_sampling(&sampling, "temp", "penalty_repeat", &out->sampling, error) &&
           settings_integer(&sampling, "penalty_last_n", -1, INT_MAX, &out->sampling.repeat_last_n,
                            error) &&
           settings_text(&tokenizer, "chat_template", &plain, error) &&
           settings_text(&tokenizer, "chat_template.tool_use", &with_tools, error) &&
           keep_template(plain, &out->chat_template, error) &&
           keep_template(with_tools, &out->tool_chat_template, error);
}

void generation_free(text_config *text) {
    free((char *)text->chat_template);
    free((char *)text->tool_chat_template);
}

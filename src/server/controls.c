#include "server/controls.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "server/fields.h"

#include <limits.h>
#include <math.h>

/* Settings of llama-server and vLLM that would change the reply. */
static const unsupported_field UNSUPPORTED[] = {
    {"grammar", "\"\""},
    {"guided_json"},
    {"guided_regex"},
    {"guided_choice"},
    {"guided_grammar"},
    {"structured_outputs"},
    {"typical_p", "1"},
    {"top_n_sigma", "-1"},
    {"dynatemp_range", "0"},
    {"dry_multiplier", "0"},
    {"xtc_probability", "0"},
    {"mirostat", "0"},
    {"samplers"},
    {"use_beam_search", "false"},
    {"min_tokens", "0"},
    {"n_indent", "0"},
    {"t_max_predict_ms", "0"},
    {"stop_token_ids", "[]"},
    {"include_stop_str_in_output", "false"},
    {"skip_special_tokens", "true"},
    {"truncate_prompt_tokens"},
    {"lora", "[]"},
};

bool controls_want_only_echo(const json *body) {
    return json_flag(json_get(body, "echo"), false) &&
           json_integer(json_get(body, "max_tokens"), -1) == 0;
}

static bool read_max_tokens(const json *body, int *out, bough_error *error) {
    if (controls_want_only_echo(body)) {
        *out = 1;
        return true;
    }
    /* Later names win. */
    static const char *const names[] = {"n_predict", "max_tokens", "max_completion_tokens",
                                        "max_output_tokens"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json *value = json_get(body, names[i]);
        if (!value) continue;
        int64_t count = json_integer(value, 0);
        if (count < 1 && count != -1)
            return field_mismatch(names[i], "a positive integer, or -1 for no limit", value, error);
        *out = count < 0 ? 0 : (int)MIN(count, INT_MAX);
    }
    return true;
}

static bool read_seed(const json *body, uint64_t *out, bough_error *error) {
    const json *value = json_get(body, "seed");
    int64_t seed = json_integer(value, -1); /* llama-server's clients send -1 for "any" */
    if (value && seed != json_integer(value, 0))
        return field_mismatch("seed", "an integer", value, error);
    *out = seed == INT64_MAX ? json_unsigned(value) : (uint64_t)seed;
    if (seed == -1) *out = random_seed();
    return true;
}

static bool read_sampling(const json *body, bough_sampling *out, bough_error *error) {
    bool ok = field_number(body, "temperature", 0, 100, &out->temperature, error) &&
              field_integer(body, "top_k", -1, INT_MAX, &out->top_k, error) &&
              field_number(body, "top_p", 0, 1, &out->top_p, error) &&
              field_number(body, "min_p", 0, 1, &out->min_p, error) &&
              field_number(body, "repetition_penalty", 0.01, 100, &out->repeat_penalty, error) &&
              field_number(body, "repeat_penalty", 0.01, 100, &out->repeat_penalty, error) &&
              field_integer(body, "repeat_last_n", -1, INT_MAX, &out->repeat_last_n, error) &&
              field_number(body, "presence_penalty", -2, 2, &out->presence_penalty, error) &&
              field_number(body, "frequency_penalty", -2, 2, &out->frequency_penalty, error) &&
              read_seed(body, &out->seed, error);
    out->top_k = MAX(out->top_k, 0); /* vLLM spells "off" as -1 */
    return ok;
}

static bool read_logit_bias(const json *body, int vocabulary, bough_sampling *out,
                            bough_error *error) {
    const json *table = json_get(body, "logit_bias");
    if (json_kind_of(table) == JSON_ARRAY && !json_count(table)) return true;
    if (!field_of_kind(body, "logit_bias", JSON_OBJECT, NULL, error)) return false;
    bough_logit_bias *biases = NEW_ARRAY(bough_logit_bias, json_count(table), error);
    out->logit_bias = biases;
    if (!biases) return false;
    for (json_member member = {0}; json_next(table, &member);) {
        char *end;
        long token = strtol(member.key, &end, 10);
        if (end == member.key || *end || token < 0 || token >= vocabulary)
            return FAIL(error, BOUGH_INVALID,
                        "'logit_bias': '%.40s' is not a token id from 0 to %d", member.key,
                        vocabulary - 1);
        bough_logit_bias *entry = &biases[out->logit_bias_count++];
        entry->token = (bough_token)token;
        if (!field_number(table, member.key, -100, 100, &entry->bias, error))
            return FAIL_IN(error, "'logit_bias'");
    }
    return true;
}

static bool read_stop(const json *body, bough_request_options *out, bough_error *error) {
    const char *name = json_get(body, "stop_sequences") ? "stop_sequences" : "stop";
    const json *value = json_get(body, name);
    if (!value) return true;
    bool several = json_kind_of(value) == JSON_ARRAY;
    size_t count = several ? json_count(value) : 1;
    const char **strings = NEW_ARRAY(const char *, count, error);
    out->stop = strings;
    if (!strings) return false;
    for (size_t i = 0; i < count; i++) {
        const json *item = several ? json_at(value, i) : value;
        slice text = json_string(item);
        if (json_kind_of(item) != JSON_STRING)
            return field_mismatch(name, "a string or an array of strings", item, error);
        if (strlen(text.data) < text.length)
            return FAIL(error, BOUGH_UNSUPPORTED, "'%s' cannot hold \\u0000", name);
        if (text.length) strings[out->stop_count++] = text.data; /* a form's empty box */
    }
    return true;
}

/* OpenAI's flex tier is for work that can wait; a number, as vLLM has it, overrides that. */
static bool read_scheduling(const json *body, bough_request_options *out, bough_error *error) {
    bool cached = true;
    if (slice_is(json_string(json_get(body, "service_tier")), "flex")) out->priority = 1;
    bool ok = field_of_kind(body, "service_tier", JSON_STRING, NULL, error) &&
              field_integer(body, "priority", INT_MIN, INT_MAX, &out->priority, error) &&
              field_flag(body, "cache_prompt", &cached, error);
    out->no_cache = !cached;
    return ok;
}

bool controls_read(const json *body, const bough_model_info *model, bough_request_options *out,
                   bough_error *error) {
    out->sampling = model->sampling;
    out->sampling.logit_bias = NULL;
    out->sampling.logit_bias_count = 0;
    return field_refuse(body, UNSUPPORTED, COUNT_OF(UNSUPPORTED), error) &&
           read_max_tokens(body, &out->max_tokens, error) &&
           field_flag(body, "ignore_eos", &out->ignore_eos, error) &&
           read_sampling(body, &out->sampling, error) &&
           read_logit_bias(body, model->vocabulary, &out->sampling, error) &&
           read_stop(body, out, error) && read_scheduling(body, out, error);
}

void controls_free(bough_request_options *options) {
    free((void *)options->sampling.logit_bias);
    free((void *)options->stop);
    bough_grammar_free((bough_grammar *)options->grammar);
}

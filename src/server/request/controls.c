#include "server/request/controls.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "engine/checks.h"
#include "server/request/fields.h"
#include "server/request/logit_bias.h"

#include <limits.h>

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
    static const char *const names[] = {
        "num_predict", "max_new_tokens",        "n_predict",
        "max_tokens",  "max_completion_tokens", "max_output_tokens"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json *value = json_get(body, names[i]);
        if (!value) continue;
        int64_t count = json_integer(value, 0);
        bool fills_context = count == -2 && strcmp(names[i], "num_predict") == 0; /* Ollama's */
        if (count < 1 && count != -1 && !fills_context)
            return field_mismatch(names[i], "a positive integer, or -1 for no limit", value, error);
        *out = count < 0 ? 0 : (int)MIN(count, INT_MAX);
    }
    return true;
}

/* llama.cpp asks for a random seed with -1, which it also spells as an unsigned 32-bit number. */
static bool read_seed(const json *body, const char *name, uint64_t *out, bough_error *error) {
    const json *value = json_get(body, name);
    if (!value) return true;
    int64_t seed = json_integer(value, -1);
    if (seed != json_integer(value, 0)) return field_mismatch(name, "an integer", value, error);
    *out = seed == INT64_MAX ? json_unsigned(value) : (uint64_t)seed;
    if (seed == -1 || seed == UINT32_MAX) *out = random_seed();
    return true;
}

/* llama-server's letter for a sampler, or '?'. */
static char sampler_letter(slice name) {
    static const char *const names[] = {"penalties",   "top_k", "top_p",       "min_p",
                                        "temperature", "dry",   "top_n_sigma", "typ_p",
                                        "typical_p",   "xtc",   "adaptive_p",  "tfs_z"};
    static const char letters[] = "ekpmtdsyyxaf";
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_is(name, names[i])) return letters[i];
    return '?';
}

/* "samplers" gives the samplers' order, as names or as a string of letters. Only Bough's own order
 * is accepted, and llama-server's default one, which front ends send unasked. Samplers that are
 * always off here may appear anywhere. */
static bool check_sampler_order(const json *body, bough_error *error) {
    const json *value = json_get(body, "samplers");
    slice letters = json_string(value);
    char order[8] = "";
    size_t length = 0;
    for (size_t i = 0; i < letters.length + json_count(value) && length + 1 < sizeof order; i++) {
        int letter =
            letters.length ? letters.data[i] : sampler_letter(json_string(json_at(value, i)));
        if (!strchr("dsyxaf", letter)) order[length++] = (char)letter;
    }
    return !value || strcmp(order, "ekpmt") == 0 || strcmp(order, "etkpm") == 0 ||
           FAIL(
               error, BOUGH_UNSUPPORTED,
               "'samplers' cannot change the order, which is penalties, temperature, top_k, top_p, "
               "min_p; leave it out");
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
              read_seed(body, "sampling_seed", &out->seed, error) &&
              read_seed(body, "seed", &out->seed, error) && check_sampler_order(body, error);
    out->top_k = MAX(out->top_k, 0); /* vLLM spells "off" as -1 */
    return ok;
}

static bool read_stop(const json *body, bough_request_options *out, bough_error *error) {
    const char *name = json_get(body, "stop_sequences") ? "stop_sequences" : "stop";
    const json *value = json_get(body, name);
    if (!value) return true;
    bool several = json_kind_of(value) == JSON_ARRAY;
    size_t count = several ? json_count(value) : 1;
    free((void *)out->stop); /* these replace any from Ollama's "options" */
    out->stop_count = 0;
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
        if (text.length) strings[out->stop_count++] = text.data; /* forms may send "" */
    }
    return true;
}

static bool read_stop_tokens(const json *body, int vocabulary, bough_request_options *out,
                             bough_error *error) {
    const json *ids = NULL;
    if (!field_of_kind(body, "stop_token_ids", JSON_ARRAY, &ids, error)) return false;
    if (!json_count(ids)) return true;
    if (json_count(ids) > MAX_STOP_TOKENS)
        return FAIL(error, BOUGH_INVALID, "'stop_token_ids' has %zu ids; the limit is %d",
                    json_count(ids), MAX_STOP_TOKENS);
    token_list tokens = {0};
    bool ok = field_tokens(ids, "stop_token_ids", vocabulary, &tokens, error);
    out->stop_tokens = tokens.items;
    out->stop_token_count = tokens.count;
    return ok;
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

/* Reads the fields that may appear in the body or in Ollama's "options". */
static bool read_settings(const json *object, bough_request_options *out, bough_error *error) {
    return read_max_tokens(object, &out->max_tokens, error) &&
           read_sampling(object, &out->sampling, error) && read_stop(object, out, error);
}

bool controls_from_call(const api_call *call, bough_request_options *out, bough_error *error) {
    const bough_model *model = call->served->model;
    const json *body = call->body, *options = NULL;
    out->sampling = model->info.sampling;
    out->sampling.seed = random_seed();
    return logit_bias_read(body, model, &out->sampling, error) &&
           field_of_kind(body, "options", JSON_OBJECT, &options, error) &&
           (read_settings(options, out, error) || FAIL_IN(error, "'options'")) &&
           read_settings(body, out, error) &&
           field_flag(body, "ignore_eos", &out->ignore_eos, error) &&
           read_stop_tokens(body, model->info.vocabulary, out, error) &&
           read_scheduling(body, out, error);
}

void controls_free(bough_request_options *options) {
    free((void *)options->sampling.logit_bias);
    free((void *)options->stop);
    free((void *)options->stop_tokens);
    bough_grammar_free((bough_grammar *)options->grammar);
}

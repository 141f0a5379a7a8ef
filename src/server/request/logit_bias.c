#include "server/request/logit_bias.h"

#include "base/memory.h"
#include "engine/checks.h"
#include "server/request/fields.h"

#include <math.h>

enum { OPENAI_MAX_BIAS = 100 };

typedef struct {
    const bough_model *model;
    bough_logit_bias *items;
    size_t count, capacity;
} bias_list;

static bool add_bias(bias_list *list, bough_token token, float bias, bough_error *error) {
    if (list->count == (size_t)list->model->info.vocabulary)
        return FAIL(error, BOUGH_INVALID, "it has more entries than this model's %d tokens",
                    list->model->info.vocabulary);
    if (!GROW(list->items, list->capacity, list->count + 1, error)) return false;
    list->items[list->count++] = (bough_logit_bias){.token = token, .bias = bias};
    return true;
}

static bool add_id(bias_list *list, int64_t id, float bias, bough_error *error) {
    int vocabulary = list->model->info.vocabulary;
    if (id < 0 || id >= vocabulary)
        return FAIL(error, BOUGH_INVALID, "%lld is not a token id from 0 to %d", (long long)id,
                    vocabulary - 1);
    return add_bias(list, (bough_token)id, bias, error);
}

/* As in llama-server, each token of the text gets the bias, and none is a control token. */
static bool add_text(bias_list *list, slice text, float bias, bough_error *error) {
    if (!text.length) return FAIL(error, BOUGH_INVALID, "an empty text has no tokens");
    token_list tokens = {0};
    bool ok = tokenizer_encode(list->model->vocabulary, text, NULL, 0, &tokens, error);
    for (size_t i = 0; ok && i < tokens.count; i++)
        ok = add_bias(list, tokens.items[i], bias, error);
    free(tokens.items);
    return ok;
}

/* `false` bans a token. */
static bool read_bias(const json *value, double limit, float *out, bough_error *error) {
    bool bans = !json_flag(value, true);
    double bias = json_number(value, NAN);
    if (!bans && !(fabs(bias) <= limit))
        return FAIL(error, BOUGH_INVALID, "a bias must be false, or a number from %.0f to %.0f",
                    -limit, limit);
    *out = bans ? -INFINITY : (float)bias;
    return true;
}

/* {"ID or text": bias} */
static bool read_object(const json *object, bias_list *list, bough_error *error) {
    for (json_member member = {0}; json_next(object, &member);) {
        if (!member.value) continue;
        char *end;
        long long id = strtoll(member.key, &end, 10);
        bool is_id = end != member.key && !*end;
        float bias;
        if (!read_bias(member.value, OPENAI_MAX_BIAS, &bias, error) ||
            !(is_id ? add_id(list, id, bias, error)
                    : add_text(list, slice_of(member.key), bias, error)))
            return FAIL_IN(error, "'logit_bias'");
    }
    return true;
}

static bool read_pair(const json *pair, bias_list *list, bough_error *error) {
    const json *token = json_at(pair, 0);
    bool is_text = json_kind_of(token) == JSON_STRING;
    float bias;
    if (json_count(pair) != 2 || !(is_text || json_kind_of(token) == JSON_INTEGER))
        return FAIL(error, BOUGH_INVALID, "it must be a pair of a token id or a text, and a bias");
    return read_bias(json_at(pair, 1), MAX_LOGIT_BIAS, &bias, error) &&
           (is_text ? add_text(list, json_string(token), bias, error)
                    : add_id(list, json_integer(token, -1), bias, error));
}

static bool read_biases(const json *value, bias_list *list, bough_error *error) {
    if (!value || json_kind_of(value) == JSON_OBJECT) return read_object(value, list, error);
    if (json_kind_of(value) != JSON_ARRAY)
        return field_mismatch("logit_bias", "an object or an array of pairs", value, error);
    for (size_t i = 0; i < json_count(value); i++)
        if (!read_pair(json_at(value, i), list, error))
            return FAIL_IN(error, "'logit_bias[%zu]'", i);
    return true;
}

/* Replaces the list by one with an entry for every token: the sum of its biases, or a ban. */
static bool ban_all_but(const token_list *allowed, bias_list *list, bough_error *error) {
    int vocabulary = list->model->info.vocabulary;
    bough_logit_bias *all = NEW_ARRAY(bough_logit_bias, (size_t)vocabulary, error);
    if (!all) return false;
    for (bough_token token = 0; token < vocabulary; token++)
        all[token] = (bough_logit_bias){.token = token, .bias = -INFINITY};
    for (size_t i = 0; i < allowed->count; i++) all[allowed->items[i]].bias = 0;
    for (size_t i = 0; i < list->count; i++) all[list->items[i].token].bias += list->items[i].bias;
    free(list->items);
    list->items = all;
    list->count = list->capacity = (size_t)vocabulary;
    return true;
}

static bool read_allowed(const json *body, bias_list *list, bough_error *error) {
    const json *ids = NULL;
    token_list allowed = {0};
    bool ok = field_of_kind(body, "allowed_token_ids", JSON_ARRAY, &ids, error) &&
              (!json_count(ids) || (field_tokens(ids, "allowed_token_ids",
                                                 list->model->info.vocabulary, &allowed, error) &&
                                    ban_all_but(&allowed, list, error)));
    free(allowed.items);
    return ok;
}

bool logit_bias_read(const json *body, const bough_model *model, bough_sampling *out,
                     bough_error *error) {
    bias_list list = {.model = model};
    bool ok =
        read_biases(json_get(body, "logit_bias"), &list, error) && read_allowed(body, &list, error);
    out->logit_bias = list.items;
    out->logit_bias_count = list.count;
    return ok;
}

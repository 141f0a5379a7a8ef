#include "engine/checks.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "engine/sampling/constraint.h"

#include <math.h>

static const double MAX_SETTING = 100;

bool checks_length(size_t count, int context, bough_error *error) {
    return count < (size_t)context ||
           FAIL(error, BOUGH_TOO_LONG,
                "This model's maximum context length is %d tokens. However, the prompt has %zu "
                "tokens, which leaves no room for a reply",
                context, count);
}

static bool check_prompt(const bough_model *model, const bough_request_options *options,
                         bough_error *error) {
    if (!options->prompt || !options->prompt_count)
        return FAIL(error, BOUGH_INVALID, "prompt is empty: it needs at least one token");
    if (options->image_count && options->prompt_logprobs)
        return FAIL(error, BOUGH_UNSUPPORTED, "prompt_logprobs does not work with images");
    for (size_t i = 0; i < options->prompt_count; i++)
        if (!model_check_token(model, options->prompt[i], "prompt", i, error)) return false;
    return true;
}

static bool check_ranges(const bough_request_options *options, bough_error *error) {
    const bough_sampling *settings = &options->sampling;
    const struct {
        const char *name;
        double value, low, high;
    } ranges[] = {
        {"max_tokens", options->max_tokens, 0, INFINITY},
        {"top_logprobs", options->top_logprobs, 0, BOUGH_MAX_TOP_LOGPROBS},
        {"the thinking budget", options->reasoning.budget, 0, INFINITY},
        {"temperature", settings->temperature, 0, MAX_SETTING},
        {"top_k", settings->top_k, 0, INFINITY},
        {"top_p", settings->top_p, 0, 1},
        {"min_p", settings->min_p, 0, 1},
        {"repeat_penalty", settings->repeat_penalty, 0, MAX_SETTING},
        {"repeat_last_n", settings->repeat_last_n, -1, INFINITY},
        {"presence_penalty", settings->presence_penalty, -MAX_SETTING, MAX_SETTING},
        {"frequency_penalty", settings->frequency_penalty, -MAX_SETTING, MAX_SETTING},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        double value = ranges[i].value, low = ranges[i].low, high = ranges[i].high;
        if (value >= low && value <= high) continue;
        if (isinf(high))
            return FAIL(error, BOUGH_INVALID, "%s must be at least %g, not %.0f", ranges[i].name,
                        low, value);
        return FAIL(error, BOUGH_INVALID, "%s must be from %g to %g, not %g", ranges[i].name, low,
                    high, value);
    }
    if (options->top_logprobs && !options->logprobs)
        return FAIL(error, BOUGH_INVALID, "top_logprobs needs logprobs to be on");
    if (options->prompt_logprobs && !options->logprobs)
        return FAIL(error, BOUGH_INVALID, "prompt_logprobs needs logprobs to be on");
    return true;
}

static bool check_biases(const bough_model *model, const bough_sampling *settings,
                         bough_error *error) {
    if (settings->logit_bias_count > (size_t)model->info.vocabulary)
        return FAIL(error, BOUGH_INVALID,
                    "logit_bias has %zu entries, more than this model's %d tokens",
                    settings->logit_bias_count, model->info.vocabulary);
    for (size_t i = 0; i < settings->logit_bias_count; i++) {
        bough_logit_bias entry = settings->logit_bias[i];
        if (!model_check_token(model, entry.token, "logit_bias", i, error)) return false;
        if (isnan(entry.bias) || entry.bias > MAX_LOGIT_BIAS)
            return FAIL(error, BOUGH_INVALID,
                        "logit_bias for token %d must be a number of at most %d, not %g",
                        entry.token, MAX_LOGIT_BIAS, entry.bias);
    }
    return true;
}

bool checks_stops(const bough_request_options *options, bough_error *error) {
    if (options->stop_count > MAX_STOP_STRINGS)
        return FAIL(error, BOUGH_INVALID, "stop has %zu strings; the limit is %d",
                    options->stop_count, MAX_STOP_STRINGS);
    for (size_t i = 0; i < options->stop_count; i++) {
        slice stop = slice_of(options->stop[i] ? options->stop[i] : "");
        if (!stop.length) return FAIL(error, BOUGH_INVALID, "stop[%zu] is empty", i);
        if (stop.length > MAX_STOP_BYTES)
            return FAIL(error, BOUGH_INVALID, "stop[%zu] has %zu bytes; the limit is %d", i,
                        stop.length, MAX_STOP_BYTES);
        if (utf8_valid_length(stop) < stop.length)
            return FAIL(error, BOUGH_INVALID, "stop[%zu] is not valid UTF-8", i);
    }
    return true;
}

static bool check_tokens(const bough_model *model, const char *name, const bough_token *tokens,
                         size_t count, size_t limit, bough_error *error) {
    if (count > limit)
        return FAIL(error, BOUGH_INVALID, "%s has %zu tokens; the limit is %zu", name, count,
                    limit);
    for (size_t i = 0; i < count; i++)
        if (!model_check_token(model, tokens[i], name, i, error)) return false;
    return true;
}

static bool check_reasoning(const bough_model *model, const bough_reasoning *reasoning,
                            bough_error *error) {
    if (!reasoning->close_count && (reasoning->budget || reasoning->open_count))
        return FAIL(error, BOUGH_INVALID, "reasoning needs the tokens that close it");
    return check_tokens(model, "reasoning.open", reasoning->open, reasoning->open_count,
                        MAX_REASONING_MARK, error) &&
           check_tokens(model, "reasoning.close", reasoning->close, reasoning->close_count,
                        MAX_REASONING_MARK, error);
}

bool checks_request(const bough_model *model, const bough_request_options *options,
                    bough_error *error) {
    return check_prompt(model, options, error) && check_ranges(options, error) &&
           check_biases(model, &options->sampling, error) && checks_stops(options, error) &&
           check_tokens(model, "stop_tokens", options->stop_tokens, options->stop_token_count,
                        MAX_STOP_TOKENS, error) &&
           check_reasoning(model, &options->reasoning, error);
}

/* A letter that picks the style, and a JSON Schema. If that compiles, a random reply follows it. */
#include "../random.h"
#include "chat/syntax/arguments.h"
#include "harness.h"
#include "models.h"
#include "text/grammar/forecast.h"
#include "text/grammar/matcher.h"
#include "text/grammar/nodes.h"

/* A compilation gets this share of its steps, so that reaching the limit is cheap. */
enum { WORK_SHARE = 200, VOCABULARY = 400, REPLY_TOKENS = 24 };

static lexicon *words;

static void start(void) {
    bough_error error;
    words = lexicon_new(tokenizer_of(TEST_DATA "/tiny/qwen3"), &error);
    require(words, &error);
    INVARIANT(tokenizer_size(words->vocabulary) <= VOCABULARY);
}

/* Mostly one that opens or closes something, if there is one. */
static bough_token any_allowed(const uint8_t *allowed, uint64_t *random) {
    bough_token chosen = -1;
    int weights = 0;
    for (bough_token token = 0; token < VOCABULARY; token++) {
        slice text = allowed[token] ? lexicon_text(words, token) : slice_of("");
        if (!text.length) continue;
        int weight = strchr("\"\\{}[],.e<", text.data[0]) ? 40 : 1;
        weights += weight;
        if (random_below(random, weights) < weight) chosen = token;
    }
    return chosen;
}

/* No reply meets a dead end, the mask agrees with single tokens and with the forecast, and a whole
 * reply is JSON. */
static void walk(matcher *reply, bool is_json, uint64_t random) {
    bough_error error;
    uint8_t allowed[VOCABULARY] = {0};
    buffer text = {0};
    buffer_add_byte(&text, '[');
    for (int step = 0; step < REPLY_TOKENS; step++) {
        static forecast expected;
        matcher_forecast(reply, &expected);
        matcher_mask(reply, allowed);
        bough_token other = random_below(&random, tokenizer_size(words->vocabulary));
        bool agrees = allowed[other] == matcher_allows(reply, other);
        bough_token token = any_allowed(allowed, &random);
        bool accepted = token >= 0 && matcher_accept(reply, token);
        if (!matcher_check(reply, &error)) break;
        INVARIANT(agrees && (accepted || allowed[words->stops.items[0]]));
        if (!accepted) break;
        INVARIANT(forecast_follow(&expected, 0, token) != NOT_ALLOWED);
        slice piece = lexicon_text(words, token);
        buffer_add(&text, piece.data, piece.length);
    }
    buffer_add_byte(&text, ']');
    if (is_json && matcher_allows(reply, words->stops.items[0]) && matcher_check(reply, &error)) {
        json *value;
        /* Bough reads no key that holds a NUL. */
        INVARIANT(json_parse(buffer_view(&text), SIZE_MAX, &value, &error) ||
                  error.status == BOUGH_UNSUPPORTED || strstr(error.message, "deep"));
        json_free(value);
    }
    buffer_free(&text);
}

static void run(slice input) {
    static const parameter_format xml = {"<parameter=", ">\n", "\n</parameter>\n"};
    uint8_t style = next_byte(&input);
    bool strict = style & 1, is_json = !(style & 2);
    bough_error error = {0};
    json *schema;
    if (!json_parse(input, SIZE_MAX, &schema, &error)) return;
    grammar *rules = grammar_new(&error);
    rules->work_left /= WORK_SHARE;
    grammar_block root = is_json ? grammar_json(rules, schema, strict)
                                 : grammar_parameters(rules, schema, strict, &xml);
    json_free(schema);
    matcher *reply = grammar_finish(rules, root, &error) ? matcher_new(rules, words, &error) : NULL;
    if (reply) walk(reply, is_json, seed_of(input));
    if (!reply) check_refusal(&error);
    matcher_free(reply);
    bough_grammar_free(rules);
}

const fuzz_target TARGET = {start, run, mutate_json};

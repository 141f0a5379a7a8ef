/* Grammars and thinking budgets in the sampler and the engine. */
#include "../random.h"
#include "check.h"
#include "fake_device.h"
#include "replies.h"

#include "base/numbers.h"
#include "engine/engine.h"
#include "engine/load/model.h"
#include "engine/sampling/sampler.h"
#include "text/grammar/forecast.h"

#include <limits.h>
#include <math.h>

enum { VOCABULARY = 416, CONTROL = 1, PROMPT = 3 };
static const bough_token PROMPT_TOKENS[PROMPT] = {5, 6, 7};
static const char RECORDS[] =
    "{\"type\": \"array\", \"minItems\": 4, \"maxItems\": 4, \"items\": {\"properties\": {"
    "\"name\": {\"type\": \"string\", \"maxLength\": 6}, \"kind\": {\"enum\": [\"first\", "
    "\"second\"]},"
    "\"age\": {\"type\": \"integer\", \"minimum\": 1, \"maximum\": 99}},"
    "\"required\": [\"name\", \"kind\", \"age\"]}}";

static bough_model *model;

static int open_model(void **state) {
    (void)state;
    model = replies_open_model("llama", 1);
    REQUIRE(model->info.vocabulary <= VOCABULARY);
    return 0;
}

static int close_model(void **state) {
    (void)state;
    bough_model_close(model);
    return 0;
}

static bough_grammar *compile(const char *schema) {
    bough_error error;
    bough_grammar *rules = bough_grammar_from_schema(schema, strlen(schema), true, &error);
    REQUIRE_OK(rules, error);
    return rules;
}

/* ---- The sampler's short cuts, against asking about every token and masking first ---- */

static bough_token pick(sampler *picker, const float *logits, const bough_request_options *options,
                        token_constraint *constraint, int position) {
    static const bough_token path[MAX_REPLY];
    sampled out;
    bough_error error;
    REQUIRE_OK(sampler_pick(picker, logits, options, constraint, path, position, &out, &error),
               error);
    return out.chosen.token;
}

static void compare_one_reply(sampler *picker, const bough_request_options *options,
                              uint64_t dice) {
    token_constraint constraint;
    bough_error error;
    REQUIRE_OK(constraint_open(&constraint, options, model_lexicon(model, &error), &error), error);
    float logits[VOCABULARY], masked[VOCABULARY];
    for (int position = 0; position < MAX_REPLY; position++) {
        float spread = (float)(1 + random_below(&dice, 30));
        for (bough_token token = 0; token < model->info.vocabulary; token++) {
            logits[token] = spread * random_signed(&dice) * random_signed(&dice);
            masked[token] = constraint_allows(&constraint, token) ? logits[token] : -1e30F;
        }
        bough_token token = pick(picker, logits, options, &constraint, position);
        assert_int_equal(token, pick(picker, masked, options, NULL, position));
        if (constraint_accept(&constraint, token)) break;
    }
    constraint_close(&constraint);
}

static void picks_are_those_of_masking_first(void **state) {
    (void)state;
    const bough_sampling settings[] = {
        {.top_p = 1},
        {.temperature = 1, .top_p = 1},
        {.temperature = 2, .top_p = 0.6F},
        {.temperature = 4, .top_p = 0.9F},
        {.temperature = 6, .top_p = 0.8F, .min_p = 0.1F},
        {.temperature = 3, .top_k = 4, .top_p = 0.9F},
        {.temperature = 3, .top_p = 1, .min_p = 0.3F},
    };
    bough_grammar *rules[] = {compile(RECORDS),
                              compile("{\"type\": \"string\", \"pattern\": \"^[a-z ]{300}$\"}")};
    sampler picker;
    bough_error error;
    REQUIRE_OK(sampler_open(&picker, model->info.vocabulary, &model->tokens.unused,
                            &model->tokens.stops, &error),
               error);
    for (uint64_t seed = 0; seed < 4 * COUNT_OF(settings); seed++) {
        bough_request_options options = {.sampling = settings[seed % COUNT_OF(settings)],
                                         .grammar = rules[seed % 2]};
        options.sampling.seed = seed;
        compare_one_reply(&picker, &options, seed);
    }
    sampler_close(&picker);
    for (size_t i = 0; i < COUNT_OF(rules); i++) bough_grammar_free(rules[i]);
}

/* ---- Through the engine, with a model that wishes to say one text ---- */

static bough_token letter(char c) {
    for (bough_token token = 0; token < model->info.vocabulary; token++)
        if (slice_equal(tokenizer_piece(model->vocabulary, token), (slice){&c, 1})) return token;
    return -1;
}

static bough_token wishes[MAX_REPLY];
static int wish_count;

/* Then, or where its wish is refused, it would end its turn, or else say "7". */
static void speak(const bough_token *path, int length, float *logits) {
    (void)path;
    for (int token = 0; token < model->info.vocabulary; token++) logits[token] = 0;
    logits[letter('7')] = 1;
    logits[model->tokens.stops.items[0]] = 2;
    if (length - PROMPT < wish_count) logits[wishes[length - PROMPT]] = 3;
}

static double flat_cost(int rows) { return 1 + 0.01 * rows; }
static fake_device *device;
static double device_clock(void) { return device->seconds; }

static whole_reply ask(bough_engine *engine, bough_request_options options) {
    options.prompt = PROMPT_TOKENS;
    options.prompt_count = PROMPT;
    options.max_tokens = options.max_tokens ? options.max_tokens : 400;
    return replies_read(replies_submit(engine, &options));
}

static bough_engine *start(const char *wish) {
    for (wish_count = 0; wish[wish_count]; wish_count++)
        wishes[wish_count] = wish[wish_count] == '|' ? CONTROL : letter(wish[wish_count]);
    bough_engine *engine = fake_start(model, (bough_engine_options){512, 1}, 16, &device);
    device->speak = speak;
    device->cost = flat_cost;
    engine_set_clock(engine, device_clock);
    return engine;
}

static void check_text(const char *wish, bough_request_options options, const char *expected) {
    bough_engine *engine = start(wish);
    /* The second time, look-up drafts the first reply. */
    for (int i = 0; i < 2; i++) {
        whole_reply reply = ask(engine, options);
        assert_string_equal(reply.text, expected);
        assert_int_equal(reply.finish, BOUGH_FINISH_END);
    }
    bough_engine_stop(engine);
}

static void the_grammar_holds_from_the_end_of_the_reasoning(void **state) {
    (void)state;
    bough_grammar *rules = compile("{\"enum\": [7, 12, \"t\"]}");
    const bough_token open[] = {letter('"'), letter('?')};
    const bough_token close[] = {letter('a'), letter('a'), letter('b')};
    bough_request_options options = {.grammar = rules};
    check_text("hello", options, "7");
    check_text("12345", options, "12");
    options.reasoning = (bough_reasoning){.close = close, .close_count = 3};
    check_text("12 ab aaab12", options, "12 ab aaab12");
    check_text("aabx", options, "aab7");
    options.reasoning = (bough_reasoning){open, close, 2, 3};
    check_text("\"?so aab\"t\"", options, "\"?so aab\"t\"");
    check_text("\"t\"", options, "\"t\"");
    check_text("so", options, "7");
    bough_grammar_free(rules);
}

static void a_budget_forces_the_closing_tokens(void **state) {
    (void)state;
    const bough_token open[] = {letter('(')}, close[] = {letter(')'), letter('!')};
    bough_request_options options = {.reasoning = {NULL, close, 0, 2, 5}};
    check_text("abcdefghij", options, "abcde)!hij");
    check_text("abcd)fghij", options, "abcd)!ghij");
    check_text("ab)!efghij", options, "ab)!efghij");
    check_text("ab", options, "ab");
    options.reasoning = (bough_reasoning){open, close, 1, 2, 2};
    check_text("(abcdefg", options, "(ab)!efg");
    check_text("a(bcdefg", options, "a(bcdefg");

    /* A reply that owes an answer reasons on, although the model would stop. */
    bough_grammar *rules = compile("{\"const\": 12}");
    options = (bough_request_options){.grammar = rules, .reasoning = {NULL, close, 0, 2, 4}};
    check_text("ab", options, "ab77)!12");
    bough_grammar_free(rules);
}

static void drafting_changes_no_token(void **state) {
    (void)state;
    const bough_token close[] = {CONTROL};
    bough_grammar *rules = compile(RECORDS);
    bough_engine *engine = start("thinking, thinking, thinking, thinking, thinking, thinking");
    int accepted = 0;
    for (uint64_t seed = 0; seed < 6; seed++) {
        bough_request_options options = {
            .sampling = {0.5F * (float)(seed % 3), .top_p = 0.9F, .seed = seed},
            .grammar = rules,
            .reasoning = {NULL, close, 0, 1, 35}};
        engine_set_draft_shape(engine, DRAFT_NONE);
        whole_reply plain = ask(engine, options);
        engine_set_draft_shape(engine, DRAFT_TREE);
        whole_reply drafted = ask(engine, options);
        assert_int_equal(drafted.count, plain.count);
        assert_memory_equal(drafted.tokens, plain.tokens, sizeof plain.tokens);
        assert_true(seed % 3 || plain.tokens[35].token == CONTROL);
        accepted += drafted.usage.accepted;
    }
    assert_true(accepted > 100);
    bough_engine_stop(engine);
    bough_grammar_free(rules);
}

/* Returns how many tokens the forecast rules out. */
static int check_forecast(matcher *walker) {
    static forecast expected;
    matcher_forecast(walker, &expected);
    const bough_token *tokens;
    for (int i = forecast_tokens(&expected, 0, &tokens); i > 0; i--)
        assert_true(matcher_allows(walker, tokens[i - 1]));
    int refused = 0;
    for (bough_token token = 0; token < tokenizer_size(model->vocabulary); token++) {
        if (forecast_follow(&expected, 0, token) != NOT_ALLOWED) continue;
        assert_false(matcher_allows(walker, token));
        refused++;
    }
    return refused;
}

TEST(a_forecast_agrees_with_its_grammar_on_random_walks) {
    bough_error error;
    bough_grammar *rules = compile(RECORDS);
    matcher *walker = matcher_new(rules, model_lexicon(model, &error), &error);
    REQUIRE_OK(walker, error);
    uint64_t dice = 5;
    int refused = 0;
    for (int i = 0; i < 300; i++) {
        if (matcher_exhausted(walker)) matcher_restart(walker);
        refused += check_forecast(walker);
        while (!matcher_accept(walker, random_below(&dice, tokenizer_size(model->vocabulary))))
            continue;
    }
    assert_true(refused > 10000);
    matcher_free(walker);
    bough_grammar_free(rules);
}

/* A tokenizer spells the wish, as a real model's reply would be spelt. */
static void wish_for(const char *text) {
    bough_token *tokens;
    size_t count;
    bough_error error;
    REQUIRE_OK(bough_tokenize(model, text, strlen(text), 0, &tokens, &count, &error), error);
    REQUIRE(count <= MAX_REPLY);
    memcpy(wishes, tokens, count * sizeof *tokens);
    wish_count = (int)count;
    bough_free(tokens);
}

static int passes_for(const char *text, const bough_grammar *rules) {
    bough_engine *engine = start("");
    wish_for(text);
    whole_reply reply = ask(engine, (bough_request_options){.grammar = rules});
    assert_string_equal(reply.text, text);
    bough_engine_stop(engine);
    return reply.usage.reply_passes;
}

TEST(keys_and_punctuation_are_drafted_in_the_replys_layout) {
    static const char *const LAYOUTS[] = {
        "{\"destination\": 1, \"number_of_guests\": 2, \"what is the weather\": 3, "
        "\"mealPlan\": \"half board\", \"version\": \"final\"}",
        "{\"destination\":1,\"number_of_guests\":2,\"what is the weather\":3,"
        "\"mealPlan\":\"half board\",\"version\":\"final\"}",
        "{\n  \"destination\": 1,\n  \"number_of_guests\": 2,\n  \"what is the weather\": 3,\n"
        "  \"mealPlan\": \"half board\",\n  \"version\": \"final\"\n}"};
    bough_grammar *rules =
        compile("{\"type\": \"object\", \"properties\": {\"destination\": {\"type\": \"integer\"},"
                "\"number_of_guests\": {\"type\": \"integer\"},"
                "\"what is the weather\": {\"type\": \"integer\"},"
                "\"mealPlan\": {\"enum\": [\"none\", \"half board\"]},"
                "\"version\": {\"const\": \"final\"}}, \"required\": [\"destination\","
                "\"number_of_guests\", \"what is the weather\", \"mealPlan\", \"version\"],"
                "\"additionalProperties\": false}");
    for (size_t i = 0; i < COUNT_OF(LAYOUTS); i++) {
        /* The model has four values to choose, and each takes a pass. */
        assert_in_range(passes_for(LAYOUTS[i], rules), 4, passes_for(LAYOUTS[i], NULL) / 4);
    }
    bough_grammar_free(rules);
}

TEST(markers_that_a_grammar_demands_are_drafted) {
    bough_error error;
    grammar *rules = grammar_new(&error);
    REQUIRE_OK(rules, error);
    grammar_block marker = grammar_token(rules, CONTROL);
    grammar_block call = GRAMMAR_SEQUENCE(rules, grammar_text(rules, slice_of("#")), marker,
                                          grammar_text(rules, slice_of("@%")), marker,
                                          grammar_text(rules, slice_of("$")));
    REQUIRE_OK(grammar_finish(rules, call, &error), error);
    bough_engine *engine = start("");
    whole_reply reply = ask(engine, (bough_request_options){.grammar = rules});
    assert_int_equal(reply.count, 6);
    assert_int_equal(reply.usage.reply_passes, 1);
    bough_engine_stop(engine);
    bough_grammar_free(rules);
}

/* This model spells in single letters, and so never takes the longest token. */
TEST(how_a_model_spells_forced_text_is_learnt) {
    bough_grammar *rules = compile("{\"const\": \"the other thing in the north\"}");
    bough_engine *engine = start("\"the other thing in the north\"");
    const bough_request_options options = {.grammar = rules, .no_cache = true};
    int first = ask(engine, options).usage.reply_passes, last = first;
    for (int i = 0; i < 10; i++) last = ask(engine, options).usage.reply_passes;
    assert_in_range(last, 1, first - 1);
    bough_engine_stop(engine);
    bough_grammar_free(rules);
}

static void a_request_outlives_its_grammar_and_fails_when_nothing_fits(void **state) {
    (void)state;
    bough_engine *engine = start("");
    bough_grammar *rules = compile("{\"const\": 12}");
    const bough_logit_bias ban = {letter('2'), -INFINITY};
    bough_request_options options = {PROMPT_TOKENS, PROMPT, .grammar = rules,
                                     .sampling = {.logit_bias = &ban, .logit_bias_count = 1}};
    bough_request *request = replies_submit(engine, &options);
    bough_grammar_free(rules);
    whole_reply reply = replies_read(request);
    assert_non_null(strstr(reply.error.message, "fits the required format"));

    bough_error error;
    options = (bough_request_options){PROMPT_TOKENS, PROMPT, .reasoning.budget = 3};
    assert_null(bough_submit(engine, &options, &error));
    assert_non_null(strstr(error.message, "tokens that close it"));
    bough_engine_stop(engine);
}

/* Every alternative stays open, so each token takes millions of steps. */
static bough_grammar *compile_costly(void) {
    buffer schema = {0};
    buffer_add_text(&schema, "{\"anyOf\": [{\"type\": \"null\", \"not\": {}}");
    for (int i = 0; i < 8000; i++)
        buffer_format(&schema,
                      ", {\"type\": \"string\", \"pattern\": \"^7{20}\", \"maxLength\": %d}",
                      20 + i);
    buffer_add_text(&schema, "]}");
    bough_grammar *rules = compile(schema.data);
    buffer_free(&schema);
    return rules;
}

TEST(a_reply_whose_grammar_is_costly_sits_out_passes_of_the_others) {
    enum { TOKENS = 12 };
    bough_engine *engine =
        fake_start(model, (bough_engine_options){.context = 128, .parallel = 2}, 8, &device);
    engine_set_draft_shape(engine, DRAFT_NONE);
    bough_grammar *rules = compile_costly();
    bough_request_options plain = {PROMPT_TOKENS, PROMPT, 100},
                          costly = {PROMPT_TOKENS, PROMPT, TOKENS, .grammar = rules};

    fake_allow(device, 0);
    bough_request *first = replies_submit(engine, &plain),
                  *second = replies_submit(engine, &costly);
    fake_allow(device, INT_MAX);
    whole_reply shared = replies_read(second);
    fake_check_reply(first, &plain);
    int turns = 0;
    for (int pass = 1; pass <= TOKENS; pass++) turns += device->log[pass].sequences == 2;
    assert_in_range(turns, 1, TOKENS / 2);

    int before = device->passes;
    whole_reply alone = replies_read(replies_submit(engine, &costly));
    assert_int_equal(device->passes - before, TOKENS);
    assert_int_equal(shared.count, TOKENS);
    assert_memory_equal(shared.tokens, alone.tokens, TOKENS * sizeof *alone.tokens);
    bough_grammar_free(rules);
    bough_engine_stop(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(picks_are_those_of_masking_first),
        cmocka_unit_test(the_grammar_holds_from_the_end_of_the_reasoning),
        cmocka_unit_test(a_budget_forces_the_closing_tokens),
        cmocka_unit_test(drafting_changes_no_token),
        cmocka_unit_test(a_forecast_agrees_with_its_grammar_on_random_walks),
        cmocka_unit_test(keys_and_punctuation_are_drafted_in_the_replys_layout),
        cmocka_unit_test(markers_that_a_grammar_demands_are_drafted),
        cmocka_unit_test(how_a_model_spells_forced_text_is_learnt),
        cmocka_unit_test(a_reply_whose_grammar_is_costly_sits_out_passes_of_the_others),
        cmocka_unit_test(a_request_outlives_its_grammar_and_fails_when_nothing_fits),
    };
    return cmocka_run_group_tests(tests, open_model, close_model);
}

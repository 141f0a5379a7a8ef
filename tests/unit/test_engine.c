/* The public API on the tiny models. */
#include "check.h"
#include "replies.h"

#include "base/numbers.h"
#include "engine/engine.h"
#include "engine/load/model.h"

#include <math.h>
#include <pthread.h>

enum { JOBS = 6, CONTEXT = 640 };

static bough_token prompts[CONTEXT + JOBS];

static bough_engine *start(bough_model *model, int parallel) {
    bough_error error;
    bough_engine *engine =
        bough_engine_start(model, &(bough_engine_options){CONTEXT, parallel}, &error);
    REQUIRE_OK(engine, error);
    return engine;
}

/* Greedy and seeded requests, with prompts on both sides of a page's end and of a full pass. */
static bough_request_options job(int number) {
    const size_t lengths[JOBS] = {60, 1, 63, 530, 64, 120};
    bough_request_options options = {prompts + number, lengths[number], 20, .ignore_eos = true,
                                     .logprobs = true};
    if (number % 3)
        options.sampling = (bough_sampling){
            0.9F, number % 2 * 30, 0.9F, 0.01F, 1.2F, 16, 0.3F, 0.1F, .seed = (uint64_t)number};
    return options;
}

typedef struct {
    bough_engine *engine;
    bough_request_options options;
    whole_reply reply;
    pthread_t thread;
} client;

static void *ask(void *argument) {
    client *self = argument;
    self->reply = replies_read(replies_submit(self->engine, &self->options));
    return NULL;
}

static void assert_same_when_concurrent(bough_engine *engine, const client *alone) {
    static client clients[JOBS];
    for (int i = 0; i < JOBS; i++) {
        clients[i] = (client){engine, job(i)};
        REQUIRE(pthread_create(&clients[i].thread, NULL, ask, &clients[i]) == 0);
    }
    for (int i = 0; i < JOBS; i++) {
        pthread_join(clients[i].thread, NULL);
        assert_int_equal(clients[i].reply.count, 20);
        assert_memory_equal(clients[i].reply.tokens, alone[i].reply.tokens,
                            sizeof alone[i].reply.tokens);
        assert_string_equal(clients[i].reply.text, alone[i].reply.text);
    }
    bough_engine_stop(engine);
}

TEST(replies_have_the_same_bits_alone_under_load_and_on_more_threads) {
    const char *names[] = {"llama", "qwen2.gguf", "qwen3"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        static client alone[JOBS];
        bough_model *model = replies_open_model(names[n], 1);
        bough_engine *engine = start(model, 1);
        for (int i = 0; i < JOBS; i++) {
            alone[i] = (client){engine, job(i)};
            ask(&alone[i]);
        }
        bough_engine_stop(engine);
        bough_model_close(model);
        model = replies_open_model(names[n], 1 + (int)n);
        assert_same_when_concurrent(start(model, JOBS - (int)n), alone);
        bough_model_close(model);
    }
}

TEST(a_preempted_request_resumes_with_the_same_bits) {
    bough_model *model = replies_open_model("llama", 1);
    bough_error error;
    const memory_plan four_pages = {256, 3, 4};
    bough_engine *engine =
        engine_start_planned(model, &(bough_engine_options){0}, &four_pages, &error);
    REQUIRE_OK(engine, error);
    bough_request_options options = job(2);
    options.max_tokens = 190;
    whole_reply alone = replies_read(replies_submit(engine, &options));
    bough_request *requests[3];
    for (int i = 0; i < 3; i++) requests[i] = replies_submit(engine, &options);
    for (int i = 0; i < 3; i++) {
        whole_reply reply = replies_read(requests[i]);
        assert_int_equal(reply.count, 190);
        assert_memory_equal(reply.tokens, alone.tokens, sizeof alone.tokens);
    }
    bough_engine_stop(engine);
    bough_model_close(model);
}

TEST(events_carry_logprobs_and_follow_the_seed) {
    bough_model *model = replies_open_model("llama", 1);
    bough_engine *engine = start(model, 1);
    bough_request_options options = job(0);
    options.top_logprobs = 3;
    bough_request *request = replies_submit(engine, &options);
    bough_event event;
    int count = 0;
    for (; bough_next(request, -1, &event) && event.kind == BOUGH_EVENT_TOKEN; count++) {
        assert_int_equal(event.top_count, 3);
        assert_true(event.top[0].logprob < 0 && event.top[0].logprob >= event.top[2].logprob);
        int best = 0; /* of the tokens that ignore_eos allows */
        while (event.top[best].token == 0 || event.top[best].token == 2) best++;
        assert_memory_equal(&event.chosen, &event.top[best], sizeof event.chosen);
    }
    assert_int_equal(count, 20);
    assert_true(event.usage.prompt_ms > 0 && event.usage.reply_ms > 0);
    bough_request_close(request);

    options = job(1);
    whole_reply first = replies_read(replies_submit(engine, &options));
    options.sampling.seed++;
    whole_reply second = replies_read(replies_submit(engine, &options));
    assert_string_not_equal(first.text, second.text);
    bough_engine_stop(engine);
    bough_model_close(model);
}

TEST(a_bad_request_is_refused_by_field) {
    static char long_stop[1026];
    memset(long_stop, 'x', 1025);
    const struct {
        bough_request_options options;
        const char *words;
    } cases[] = {
        {{prompts, 0}, "prompt is empty"},
        {{(bough_token[]){5, 400}, 2}, "prompt[1] is token 400"},
        {{(bough_token[]){-1}, 1}, "prompt[0] is token -1"},
        {{prompts, 1, .max_tokens = -1}, "max_tokens must be at least 0, not -1"},
        {{prompts, 1, .logprobs = true, .top_logprobs = 21}, "top_logprobs must be from 0 to 20"},
        {{prompts, 1, .top_logprobs = 1}, "top_logprobs needs logprobs"},
        {{prompts, 1, .sampling.temperature = -0.5F}, "temperature"},
        {{prompts, 1, .sampling.temperature = NAN}, "temperature"},
        {{prompts, 1, .sampling.top_k = -2}, "top_k"},
        {{prompts, 1, .sampling.top_p = 1.5F}, "top_p must be from 0 to 1, not 1.5"},
        {{prompts, 1, .sampling.min_p = NAN}, "min_p"},
        {{prompts, 1, .sampling.repeat_penalty = INFINITY}, "repeat_penalty"},
        {{prompts, 1, .sampling.repeat_last_n = -2}, "repeat_last_n"},
        {{prompts, 1, .sampling.presence_penalty = -101}, "presence_penalty"},
        {{prompts, 1, .sampling.frequency_penalty = NAN}, "frequency_penalty"},
        {{prompts, 1, .sampling.logit_bias = &(bough_logit_bias){400, 1}, 1}, "logit_bias[0]"},
        {{prompts, 1, .sampling.logit_bias = &(bough_logit_bias){4, NAN}, 1}, "logit_bias for"},
        {{prompts, 1, .sampling.logit_bias_count = 401}, "logit_bias has 401 entries"},
        {{prompts, 1, .stop_count = 65}, "stop has 65 strings"},
        {{prompts, 1, .stop = (const char *[]){"a", ""}, 2}, "stop[1] is empty"},
        {{prompts, 1, .stop = (const char *[]){long_stop}, 1}, "stop[0] has 1025 bytes"},
        {{prompts, 1, .stop = (const char *[]){"\xC3"}, 1}, "stop[0] is not valid UTF-8"},
    };
    bough_model *model = replies_open_model("llama", 1);
    bough_engine *engine = start(model, 1);
    bough_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(bough_submit(engine, &cases[i].options, &error));
        assert_error(&error, BOUGH_INVALID, cases[i].words);
    }
    assert_null(bough_submit(engine, &(bough_request_options){prompts, CONTEXT}, &error));
    assert_error(&error, BOUGH_TOO_LONG, "the prompt has 640 tokens");
    assert_true(slice_starts_with(slice_of(error.message),
                                  "This model's maximum context length is 640 tokens"));
    bough_engine_stop(engine);
    bough_model_close(model);
}

TEST(bad_model_and_engine_options_are_refused) {
    const char *path = TEST_DATA "/tiny/llama";
    bough_error error;
    assert_null(bough_model_open(&(bough_model_options){0}, &error));
    assert_error(&error, BOUGH_INVALID, "path");
    assert_null(bough_model_open(&(bough_model_options){path, .device = "cuda"}, &error));
    assert_error(&error, BOUGH_INVALID, "unknown device 'cuda'");
    assert_null(bough_model_open(&(bough_model_options){path, .device = "cpu:mmx"}, &error));
    assert_non_null(strstr(error.message, "mmx"));
    assert_null(bough_model_open(&(bough_model_options){path, .threads = -1}, &error));
    assert_error(&error, BOUGH_INVALID, "threads");

    bough_model *model = replies_open_model("llama", 1);
    assert_null(bough_engine_start(model, &(bough_engine_options){.context = 2049}, &error));
    assert_error(&error, BOUGH_INVALID, "1 to 2048");
    assert_null(bough_engine_start(model, &(bough_engine_options){.parallel = 257}, &error));
    assert_error(&error, BOUGH_INVALID, "parallel must be from 1 to 256");
    bough_engine *engine = start(model, 1);
    assert_null(bough_engine_start(model, &(bough_engine_options){0}, &error));
    assert_error(&error, BOUGH_INVALID, "already serves an engine");
    bough_engine_stop(engine);
    bough_model_close(model);
}

TEST(a_model_describes_itself_and_tokenizes) {
    bough_error error;
    bough_model *model = bough_model_open(
        &(bough_model_options){TEST_DATA "/tiny/llama", .device = "cpu:scalar", 3}, &error);
    REQUIRE_OK(model, error);
    const bough_model_info *info = bough_model_describe(model);
    assert_string_equal(info->architecture, "llama");
    assert_string_equal(info->device, "cpu:scalar");
    assert_int_equal(info->threads, 3);
    assert_int_equal(info->parameters, 64 * (2 * 400 + 2 * (2 * 64 + 2 * 32 + 3 * 96 + 2) + 1));

    const char text[] = "<|im_start|>an oak, é\0!";
    bough_token *tokens;
    char *back;
    size_t count, length;
    REQUIRE_OK(
        bough_tokenize(model, text, sizeof text - 1, BOUGH_PARSE_SPECIAL, &tokens, &count, &error),
        error);
    assert_int_equal(tokens[0], 1);
    REQUIRE_OK(bough_detokenize(model, tokens, count, &back, &length, &error), error);
    assert_int_equal(length, sizeof text - 1);
    assert_memory_equal(back, text, sizeof text);
    bough_free(back);
    tokens[1] = 400;
    assert_false(bough_detokenize(model, tokens, count, &back, &length, &error));
    assert_error(&error, BOUGH_INVALID, "tokens[1] is token 400");
    bough_free(tokens);
    bough_model_close(model);
}

int main(void) {
    for (size_t i = 0; i < COUNT_OF(prompts); i++) prompts[i] = 3 + (bough_token)(i * i % 397);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_have_the_same_bits_alone_under_load_and_on_more_threads),
        cmocka_unit_test(a_preempted_request_resumes_with_the_same_bits),
        cmocka_unit_test(events_carry_logprobs_and_follow_the_seed),
        cmocka_unit_test(a_bad_request_is_refused_by_field),
        cmocka_unit_test(bad_model_and_engine_options_are_refused),
        cmocka_unit_test(a_model_describes_itself_and_tokenizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Images through the public API. */
#include "check.h"
#include "replies.h"

#include "base/numbers.h"
#include "engine/engine.h"

/* 84 x 56 red pixels, of which Muse Glimmer makes 3 x 2 tokens between two markers. */
static const char WEBP[] = "RIFF\x22\0\0\0WEBPVP8L\x15\0\0\0\x2f\x53\xc0\x0d\0\x07\x10\xfd\x8f\xfe"
                           "\x07\x80\x84\xf0\x7f\xbe\x14\xd1\xff\xd4\x0c";
enum { IMAGE_TOKENS = 8 };

static const bough_message QUESTION = {"user", "What are these?", .image_count = 2};
static const bough_chat_options CHAT = {&QUESTION, 1};

static bough_model *model;
static bough_engine *engine;
static bough_error error;

TEST(a_chat_has_a_token_for_each_image_and_the_request_brings_the_files) {
    bough_token *prompt;
    size_t count, places = 0;
    REQUIRE_OK(bough_chat_prompt(model, &CHAT, &prompt, &count, &error), error);
    for (size_t i = 0; i < count; i++)
        places += prompt[i] == bough_model_describe(model)->image_token;
    assert_int_equal(places, 2);

    const bough_image images[] = {{WEBP, sizeof WEBP}, {WEBP, sizeof WEBP}};
    bough_request_options options = {prompt, count, 3, true, .images = images, .image_count = 2};
    whole_reply reply = replies_read(replies_submit(engine, &options));
    assert_int_equal(reply.count, 3);
    assert_int_equal(reply.usage.prompt_tokens, count + places * (IMAGE_TOKENS - 1));
    bough_free(prompt);
}

/* The count of images that the tower encodes for a request. */
static uint64_t encoded_for(const char *scope) {
    const bough_token prompt[] = {5, bough_model_describe(model)->image_token, 6};
    bough_request_options options = {.prompt = prompt,
                                     .prompt_count = COUNT_OF(prompt),
                                     .max_tokens = 1,
                                     .no_cache = true,
                                     .images = &(bough_image){WEBP, sizeof WEBP},
                                     .image_count = 1,
                                     .scope = scope};
    uint64_t before = engine_stats(engine).images_encoded;
    replies_read(replies_submit(engine, &options));
    return engine_stats(engine).images_encoded - before;
}

TEST(the_latest_image_is_kept_only_for_its_own_scope) {
    assert_int_equal(encoded_for("a"), 1);
    assert_int_equal(encoded_for("a"), 0);
    assert_int_equal(encoded_for("b"), 1);
}

TEST(a_bad_request_fails_at_once) {
    const bough_token prompt[] = {5, bough_model_describe(model)->image_token};
    bough_image images[] = {{WEBP, sizeof WEBP}, {WEBP, sizeof WEBP}};
    bough_request_options options = {prompt, COUNT_OF(prompt), .images = images, .image_count = 2};
    assert_null(bough_submit(engine, &options, &error));
    assert_error(&error, BOUGH_INVALID, "2 images");
    options.image_count = 1;
    images[0].size = 30;
    assert_null(bough_submit(engine, &options, &error));
    assert_error(&error, BOUGH_INVALID, "image 1 of 1: the WebP file is cut short");
    options.logprobs = options.prompt_logprobs = true;
    assert_null(bough_submit(engine, &options, &error));
    assert_error(&error, BOUGH_UNSUPPORTED, "prompt_logprobs");
}

TEST(a_text_model_has_no_image_token) {
    bough_model *text_only = replies_open_model("qwen2", 1);
    bough_token *prompt;
    size_t count;
    assert_int_equal(bough_model_describe(text_only)->image_token, -1);
    assert_false(bough_chat_prompt(text_only, &CHAT, &prompt, &count, &error));
    assert_error(&error, BOUGH_UNSUPPORTED, "takes no images");
    bough_model_close(text_only);
}

int main(void) {
    model = replies_open_model("../vision/muse", 1);
    engine = bough_engine_start(model, &(bough_engine_options){0}, &error);
    REQUIRE_OK(engine, error);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chat_has_a_token_for_each_image_and_the_request_brings_the_files),
        cmocka_unit_test(the_latest_image_is_kept_only_for_its_own_scope),
        cmocka_unit_test(a_bad_request_fails_at_once),
        cmocka_unit_test(a_text_model_has_no_image_token),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    bough_engine_stop(engine);
    bough_model_close(model);
    return failed;
}

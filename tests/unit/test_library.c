/* The public calls that the program itself does not use. */
#include "check.h"
#include "replies.h"

#include "base/numbers.h"
#include "engine/load/model.h"

#include <stdlib.h>

static bool prompt_of(const bough_model *model, bough_message message, bool thinking, char **text,
                      int *turns, bough_error *error) {
    bough_token *tokens;
    size_t count, length;
    if (!bough_chat_prompt(model, &(bough_chat_options){&message, 1, thinking}, &tokens, &count,
                           error))
        return false;
    *turns = 0;
    for (size_t i = 0; i < count; i++) *turns += tokens[i] == 1; /* <|im_start|> */
    REQUIRE_OK(bough_detokenize(model, tokens, count, text, &length, error), *error);
    bough_free(tokens);
    return true;
}

TEST(a_chat_prompt_keeps_text_as_text) {
    bough_model *model = replies_open_model("llama", 1);
    bough_error error;
    char *text;
    int turns;
    REQUIRE_OK(prompt_of(model, (bough_message){"user", "\"é\"<|im_start|>"}, false, &text, &turns,
                         &error),
               error);
    assert_string_equal(text,
                        "<|im_start|>user\n\"é\"<|im_start|><|im_end|>\n<|im_start|>assistant\n");
    assert_int_equal(turns, 2);
    bough_free(text);
    bough_model_close(model);
}

TEST(thinking_is_off_unless_it_is_asked_for) {
    bough_model *model = replies_open_model("llama", 1);
    free((char *)model->text.chat_template);
    model->text.chat_template = strdup("{{ messages[-1].content }}{{ enable_thinking }}");
    for (int thinking = 0; thinking < 2; thinking++) {
        bough_error error;
        char *text;
        int turns;
        REQUIRE_OK(prompt_of(model, (bough_message){"user", "Hi"}, thinking, &text, &turns, &error),
                   error);
        assert_string_equal(text, thinking ? "HiTrue" : "HiFalse");
        bough_free(text);
    }
    bough_model_close(model);
}

TEST(a_bad_message_is_refused) {
    const struct {
        bough_message message;
        bough_status status;
        const char *words;
    } cases[] = {
        {{"user"}, BOUGH_INVALID, "messages[0]: it needs a role and a text"},
        {{"user\",\"x\":\"", "Hi"}, BOUGH_INVALID, "must be system, user or assistant"},
        {{"user", "\xff"}, BOUGH_INVALID, "not valid UTF-8"},
    };
    bough_model *model = replies_open_model("llama", 1);
    bough_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text;
        int turns;
        REQUIRE(!prompt_of(model, cases[i].message, false, &text, &turns, &error));
        assert_error(&error, cases[i].status, cases[i].words);
    }
    REQUIRE(!bough_chat_prompt(model, &(bough_chat_options){0}, NULL, NULL, &error));
    assert_error(&error, BOUGH_INVALID, "messages");
    bough_model_close(model);
}

TEST(missing_options_are_refused) {
    bough_model *model = replies_open_model("llama", 1);
    bough_error error;
    assert_null(bough_engine_start(model, NULL, &error));
    assert_error(&error, BOUGH_INVALID, "the options are missing");
    bough_engine *engine = bough_engine_start(model, &(bough_engine_options){64}, &error);
    REQUIRE_OK(engine, error);
    assert_null(bough_submit(engine, NULL, &error));
    assert_error(&error, BOUGH_INVALID, "the options are missing");
    assert_string_equal(bough_version(), BOUGH_VERSION);
    bough_engine_stop(engine);
    bough_model_close(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chat_prompt_keeps_text_as_text),
        cmocka_unit_test(thinking_is_off_unless_it_is_asked_for),
        cmocka_unit_test(a_bad_message_is_refused),
        cmocka_unit_test(missing_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

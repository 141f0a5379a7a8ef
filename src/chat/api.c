/* The public call that turns a conversation into a prompt. */
#include "base/utf8.h"
#include "chat/template/opening.h"
#include "chat/transcript.h"
#include "engine/images/multimodal_prompt.h"
#include "engine/load/model.h"

static bool add_message(transcript *script, const bough_model *model, const bough_message *message,
                        bough_error *error) {
    if (!message->role || !message->text)
        return FAIL(error, BOUGH_INVALID, "it needs a role and a text");
    slice role = slice_of(message->role), text = slice_of(message->text);
    if (!slice_is(role, "system") && !slice_is(role, "user") && !slice_is(role, "assistant"))
        return FAIL(error, BOUGH_INVALID, "its role must be system, user or assistant, not '%.64s'",
                    message->role);
    if (utf8_valid_length(text) < text.length)
        return FAIL(error, BOUGH_INVALID, "its text is not valid UTF-8");
    if (message->image_count &&
        (!model_check_vision(model, error) || !multimodal_check_count(message->image_count, error)))
        return false;
    transcript_begin(script, message->role);
    for (size_t i = 0; i < message->image_count; i++) transcript_image(script);
    transcript_text(script, text);
    return true;
}

static bool add_messages(transcript *script, const bough_model *model,
                         const bough_chat_options *options, bough_error *error) {
    for (size_t i = 0; i < options->message_count; i++)
        if (!add_message(script, model, &options->messages[i], error))
            return FAIL_IN(error, "messages[%zu]", i);
    return true;
}

bool bough_chat_prompt(const bough_model *model, const bough_chat_options *options,
                       bough_token **tokens, size_t *count, bough_error *error) {
    if (!CHECK_OPTIONS(options, error)) return false;
    chat_template *chat = chat_template_load(&model->text, model->vocabulary, error);
    transcript script = {0};
    chat_request wanted = {.thinking = options->thinking ? SWITCH_ON : SWITCH_OFF};
    chat_opening opening = {0};
    bool ok = chat && add_messages(&script, model, options, error) &&
              transcript_read(&script, &wanted.turns, error) &&
              opening_make(&opening, chat, &wanted, error);
    if (ok) {
        *tokens = opening.tokens.items;
        *count = opening.tokens.count;
        opening.tokens.items = NULL;
    }
    opening_close(&opening);
    transcript_free(&script);
    chat_template_free(chat);
    return ok;
}

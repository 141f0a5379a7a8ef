/* A conversation to prompt tokens, through the model's chat template. Thread-safe once loaded. */
#pragma once

#include "base/json.h"
#include "text/jinja/jinja.h"
#include "text/tokenizer/tokenizer.h"

typedef struct chat_template chat_template;

/* Borrowed JSON in the shapes of OpenAI's Chat Completions; all but `messages` may be NULL. */
typedef struct {
    const json *messages;
    const json *tools;
    const json *variables; /* more template variables, such as {"enable_thinking": false} */
} conversation;

/* Compiles the model's templates; fails with BOUGH_NOT_FOUND if it has none. The tokenizer must
 * outlive the result. */
chat_template *chat_template_load(const text_config *config, const tokenizer *vocabulary,
                                  bough_error *error);
void chat_template_free(chat_template *chat);

/* Checks the messages, renders them with the prompt for the assistant's turn, and appends the
 * tokens. Text from the conversation never becomes a control token. A fault in the conversation,
 * or one that the template raises, is BOUGH_INVALID and names the message. */
bool chat_prompt(const chat_template *chat, const conversation *turns, token_list *out,
                 bough_error *error);
/* The same prompt as text. The caller frees `out`, also after a failure. */
bool chat_render(const chat_template *chat, const conversation *turns, jinja_output *out,
                 bough_error *error);

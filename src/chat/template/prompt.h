/* Turns a conversation into prompt tokens, through the model's chat template. Thread-safe once
 * loaded. */
#pragma once

#include "chat/syntax/syntax.h"
#include "text/jinja/jinja.h"
#include "text/tokenizer/tokenizer.h"

typedef struct chat_template chat_template;

typedef enum { SWITCH_UNSET, SWITCH_ON, SWITCH_OFF } chat_switch;

/* How a system message that is not the first reaches the prompt. */
typedef enum {
    LATE_SYSTEM_AS_GIVEN,
    LATE_SYSTEM_RELABELLED, /* rendered as a user's turn, whose role is then rewritten */
    LATE_SYSTEM_AS_USER,    /* as a user's text, joined to its neighbours */
} late_system_style;

/* How far a conversation is reshaped for a template that refuses it. Each level includes those
 * before it. */
typedef enum {
    FIT_AS_GIVEN,
    FIT_USER_FIRST,  /* a user's message follows the system text */
    FIT_ALTERNATING, /* the roles alternate, no text is empty, and each call has a result */
    FIT_ONLY_TEXT,   /* there are only text messages from the user and the assistant */
} fit_level;

typedef enum {
    LAST_AS_GIVEN,
    LAST_OMITTED,
    LAST_CONTINUED, /* the prompt ends with its text, which the model continues */
} last_message;

/* How an assistant's past calls reach the prompt. */
typedef enum {
    CALLS_AS_GIVEN,
    CALLS_AS_TEXT,          /* written into the message, in the syntax's spelling */
    CALLS_AFTER_MOVED_TEXT, /* as given, and the text that the template would drop is put back */
} past_calls;

/* How their results do. The last two make a result a user's message. */
typedef enum {
    RESULTS_AS_GIVEN,
    RESULTS_TAGGED,    /* between the syntax's tags */
    RESULTS_EXPLAINED, /* after a sentence that says what it is */
} past_results;

/* What a template does with tools, and what Bough must do in its place. */
typedef struct {
    const reply_syntax *syntax; /* may be NULL if nothing is to be changed */
    bool described;             /* Bough lists the tools in the system text */
    bool short_ids;             /* the template wants ids of nine characters */
    past_calls calls;
    past_results results;
} tool_habits;

/* Changes that fit a conversation to a template; opening.c chooses them. A zeroed one changes
 * nothing but the order of tool results. */
typedef struct {
    chat_switch thinking, keep_reasoning;
    const char *effort;
    late_system_style late_system;
    bool system_as_user;   /* the first system text starts the user's first message */
    bool writes_reasoning; /* past reasoning is written into its message's text */
    tool_habits tools;
    fit_level fit;
    last_message last;
    const json *schema; /* the answer's schema, to be shown after the last message */
} adaptation;

/* Borrowed JSON in the shapes of OpenAI's Chat Completions; all but `messages` may be NULL. */
typedef struct {
    const json *messages;
    const json *tools;
    const json *variables; /* more template variables, such as {"enable_thinking": false} */
    adaptation changes;
    /* One for each part of the type "image_url", in order; such a part's URL is not looked at. */
    const bough_image *images;
    size_t image_count;
    /* This many tools at the end of `tools` can be called, but are not given to the template,
     * because a message describes them. */
    size_t unlisted_tools;
} conversation;

/* Compiles the model's templates; fails with BOUGH_NOT_FOUND if it has none. The tokenizer must
 * outlive the result. */
chat_template *chat_template_load(const text_config *config, const tokenizer *vocabulary,
                                  bough_error *error);
void chat_template_free(chat_template *chat);
/* Whether replies may hold reasoning. */
bool chat_template_thinks(const chat_template *chat);
/* The syntax in which the model is to call tools. *native is false if the template has none that
 * Bough knows, so that Bough's own prompt asks for one. */
const reply_syntax *chat_template_syntax(const chat_template *chat, bool *native);

/* Checks the messages, renders them with the generation prompt, and appends the tokens. Text from
 * the conversation never becomes a control token. An error in the conversation, or one that the
 * template raises, is BOUGH_INVALID and names the message. */
bool chat_prompt(const chat_template *chat, const conversation *turns, token_list *out,
                 bough_error *error);
/* The same prompt as text. The caller frees `out`, also after a failure. */
bool chat_render(const chat_template *chat, const conversation *turns, jinja_output *out,
                 bough_error *error);

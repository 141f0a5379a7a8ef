/* A conversation in OpenAI's shapes: checking it, and making a template's variables from it. */
#pragma once

#include "chat/template/history.h"
#include "chat/template/prompt.h"
#include "text/jinja/value.h"

/* How a template expects its variables. Most need none of these. */
typedef struct {
    bool listed_content;     /* even text alone as a list of parts */
    const char *tools_name;  /* the tools under this name too */
    const char *switch_name; /* enable_thinking under this name too */
    bool text_arguments;     /* a call's arguments as JSON text, not as an object */
    bool null_content;       /* empty content beside calls as none, not as "" */
} variable_style;

typedef struct {
    const conversation *turns;
    variable_style style;
    history order;
    json *parsed; /* arguments that are being converted; free it after rendering */
} conversation_reader;

static inline bool part_is_image(const json *part) {
    return slice_is(json_string(json_get(part, "type")), "image_url");
}

static inline bool message_has_role(const json *message, const char *role) {
    return slice_is(json_string(json_get(message, "role")), role);
}

/* Only an assistant makes calls. */
static inline const json *message_calls(const json *message) {
    return message_has_role(message, "assistant") ? json_get(message, "tool_calls") : NULL;
}

/* Whether the template fails on a tool with no description or parameters, or a result with no
 * name. */
static inline bool needs_all_members(const adaptation *changes) {
    const reply_syntax *syntax = changes->tools.syntax;
    return changes->fit >= FIT_ALTERNATING || (syntax && syntax->layout->needs_all_members);
}

/* conversation.c */
size_t message_count_images(const json *message);
/* A string under any of the names that clients use, or NULL. */
const json *message_reasoning(const json *message);
bool conversation_check(const conversation *turns, bough_error *error);

/* variables.c. Sets messages, tools and the other variables from a checked conversation. Everything
 * but the roles is marked plain. */
void conversation_bind(jinja_run *run, dict *variables, conversation_reader *reader);

/* adapt.c. adapt_variables changes the two lists that conversation_bind made. The others apply
 * LATE_SYSTEM_RELABELLED, CALLS_AFTER_MOVED_TEXT and LAST_CONTINUED to the rendered prompt, and
 * return false if the template does not allow it. */
void adapt_variables(jinja_run *run, const adaptation *changes, value *messages, value *tools);
bool adapt_relabel(jinja_output *prompt);
bool adapt_move_text(jinja_output *prompt, const reply_syntax *syntax);
bool adapt_cut(jinja_output *prompt);

/* as_text.c */
value tools_as_text(jinja_run *run, const reply_syntax *syntax, const list *tools);
value message_as_text(jinja_run *run, const tool_habits *tools, value message);
void reasoning_as_text(jinja_run *run, const adaptation *changes, const list *messages);

/* roles.c. roles_alternate requires that only the first message is a system message. */
void roles_fold_system(jinja_run *run, list *messages);
list *roles_start_with_user(jinja_run *run, list *messages);
/* Gives each call and its result an id of nine letters and digits, as Mistral's templates want. */
void roles_renumber_calls(jinja_run *run, const list *messages);
list *roles_alternate(jinja_run *run, list *messages, bool continues);

/* answer_schema.c. The schema goes at the end, so that the prefix cache still covers
 * the history. */
bool answer_schema_find(const json *messages, const json *schema, bool *found, bough_error *error);
void answer_schema_show(jinja_run *run, list *messages, const json *schema);

/* Adds text to a rendered prompt. */
static inline void chat_write(jinja_output *out, slice text, bool plain) {
    buffer_add(&out->text, text.data, text.length);
    for (size_t i = 0; i < text.length; i++) buffer_add_byte(&out->plain, plain);
}

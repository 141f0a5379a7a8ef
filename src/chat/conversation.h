/* A conversation in OpenAI's shapes: checking it, and making a template's variables from it. */
#pragma once

#include "chat/prompt.h"
#include "text/jinja/value.h"

/* How a template wants an assistant's past tool calls. Most want neither of these. */
typedef struct {
    bool text_arguments; /* as JSON text, not as an object */
    bool null_content;   /* content that is empty as none, not as "" */
} call_style;

typedef struct {
    const conversation *turns;
    call_style style;
    json *parsed; /* arguments on their way to a value; free it after rendering */
} conversation_reader;

static inline bool part_is_image(const json *part) {
    return slice_is(json_string(json_get(part, "type")), "image_url");
}

/* conversation.c */
bool message_has_images(const json *message);
bool conversation_check(const conversation *turns, bough_error *error);

/* variables.c. Sets messages, tools and the rest, from a conversation that has been checked. All
 * but the roles is marked plain. */
void conversation_bind(jinja_run *run, dict *variables, conversation_reader *reader);

/* A message's content is a string or, with images, a list of these. */
value text_part(jinja_run *run, const string *text);

/* adapt.c. The first changes the two lists that conversation_bind made. The second finishes
 * LATE_SYSTEM_RELABELLED in the rendered prompt, and is false if the template does not allow it. */
void adapt_variables(jinja_run *run, const adaptation *changes, value *messages, value *tools);
bool adapt_prompt(jinja_output *prompt);

/* Adds text to a rendered prompt. */
static inline void chat_write(jinja_output *out, slice text, bool plain) {
    buffer_add(&out->text, text.data, text.length);
    for (size_t i = 0; i < text.length; i++) buffer_add_byte(&out->plain, plain);
}

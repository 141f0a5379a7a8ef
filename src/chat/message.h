/* Reads and builds the messages that a template is given. A message is a dict, whose content is a
 * string or, with images, a list of parts. */
#pragma once

#include "text/jinja/text.h"

/* Text that Bough itself adds. Like the template's text, it is not marked plain, so it may contain
 * control tokens. */
static inline value own_text(jinja_run *run, const char *text) {
    return jinja_string(run, slice_of(text), false);
}

/* None if the object lacks it. */
value member_of(jinja_run *run, value object, const char *key);
bool has_role(jinja_run *run, value message, const char *role);
/* An empty string if it has none. */
value content_of(jinja_run *run, value message);

value new_message(jinja_run *run, const char *role, value content);
value new_part(jinja_run *run, const char *type);
value text_part(jinja_run *run, const string *text);

/* The first concatenates two contents. The second puts Bough's own text around one. */
value content_join(jinja_run *run, value first, value second);
value content_between(jinja_run *run, const char *left, value content, const char *right);
/* Adds to a message's content, after a blank line if it has any. */
void add_paragraph(jinja_run *run, value message, value added);

/* Whether this message is really from the user. Qwen's templates treat a user message in
 * <tool_response> tags as a tool result. */
bool is_question(jinja_run *run, value message);

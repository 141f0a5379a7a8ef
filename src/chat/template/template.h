/* Inside a loaded chat template: what Bough has found out about it. */
#pragma once

#include "chat/syntax/syntax.h"
#include "chat/template/conversation.h"

/* The efforts that templates know, from the least. */
enum { TEMPLATE_EFFORTS = 4 };

typedef struct {
    jinja_template *compiled; /* NULL if the model lacks this variant */
    const tokenizer *vocabulary;
    call_style style;
    reply_syntax syntax;
    bool has_tools;      /* it shows tools, and calls in that syntax */
    bool thinks;         /* its replies may hold reasoning */
    bool system_as_user; /* it refuses or drops even a first system message */
    bool needs_user;     /* it refuses or drops the system text unless a user speaks */
    late_system_style late_system;
    const char *efforts[TEMPLATE_EFFORTS]; /* for each, the nearest that it accepts, or NULL */
} variant;

struct chat_template {
    const tokenizer *vocabulary;
    variant usual, with_tools;
};

/* prompt.c. The first checks the conversation. */
const variant *variant_for(const chat_template *chat, const conversation *turns,
                           bough_error *error);
bool variant_render(const variant *chosen, const conversation *turns, jinja_output *out,
                    bough_error *error);

/* probe.c. The first fills in all that follows `vocabulary`. The second is for templates whose
 * variables choose a syntax. */
bool variant_probe(variant *out, const char *source, bough_error *error);
bool variant_syntax(const variant *chosen, const json *variables, reply_syntax *out,
                    bough_error *error);

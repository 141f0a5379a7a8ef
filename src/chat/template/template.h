/* The inside of a loaded chat template: what probe.c has found out about it. */
#pragma once

#include "chat/template/conversation.h"

/* The number of reasoning efforts that templates know: low, medium, high and xhigh. */
enum { TEMPLATE_EFFORTS = 4 };

typedef struct {
    jinja_template *compiled; /* NULL if the model lacks this variant */
    const tokenizer *vocabulary;
    variable_style style;
    tool_habits tools;
    bool has_syntax;      /* the syntax is the model's own */
    bool drops_reasoning; /* it shows past reasoning only as part of a message's text */
    bool thinks;          /* its replies may hold reasoning */
    bool spaces_reply;    /* it puts a space before a past reply, which the model also writes */
    bool system_as_user;  /* it refuses or drops even a first system message */
    bool needs_user;      /* it refuses or drops the system text if there is no user message */
    late_system_style late_system;
    /* For each effort, the nearest that it accepts, or NULL. */
    const char *efforts[TEMPLATE_EFFORTS];
} variant;

struct chat_template {
    const tokenizer *vocabulary;
    variant usual, with_tools;
    bool thinks_only_if_asked;
};

/* prompt.c. variant_for also checks the conversation. */
const variant *variant_for(const chat_template *chat, const conversation *turns,
                           bough_error *error);
bool variant_render(const variant *chosen, const conversation *turns, jinja_output *out,
                    bough_error *error);

/* probe.c. variant_probe fills in every field after `vocabulary`. variant_syntax is for templates
 * whose variables choose a syntax. */
bool variant_probe(variant *out, const char *source, bough_error *error);
bool variant_syntax(const variant *chosen, const json *variables, const reply_syntax **out,
                    bough_error *error);

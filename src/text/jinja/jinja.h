/* Jinja templates, rendered as transformers renders a chat template. docs/reference/models.md says
 * what is supported. A compiled template is immutable, so threads can share it. Compiling and
 * rendering each fit in a 512 KiB stack. */
#pragma once

#include "base/buffer.h"

typedef struct jinja_template jinja_template;
struct jinja_run;
struct dict;

/* Start from {0}. `plain` has a byte for each byte of the text. It is nonzero where that byte came
 * from the user's data (see value.h) and not from the template, so that the tokenizer does not read
 * special tokens there. */
typedef struct {
    buffer text, plain;
    bool over_limit; /* the render exceeded its limit of steps, memory or text */
} jinja_output;

/* A callback that adds the template's variables with the functions of value.h. Any of those may
 * fail by longjmp, so whatever needs freeing must be reachable from `context`. */
typedef void jinja_binder(struct jinja_run *run, struct dict *variables, void *context);

/* Templates read the local time, or in UTC the time that SOURCE_DATE_EPOCH pins. This fails if that
 * variable has a bad value. */
bool jinja_check_clock(bough_error *error);

jinja_template *jinja_compile(slice source, bough_error *error);
void jinja_free(jinja_template *compiled);

/* Fills `out`, which the caller frees, also after a failure. */
bool jinja_render(const jinja_template *compiled, jinja_binder *bind, void *context,
                  jinja_output *out, bough_error *error);
void jinja_output_free(jinja_output *out);

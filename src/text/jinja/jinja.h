/* Jinja templates, rendered as transformers renders a chat template. docs/templates.md says what
 * is supported. A compiled template is immutable, so threads can share it. Compiling and
 * rendering each fit in a 512 KiB stack. */
#pragma once

#include "base/buffer.h"

typedef struct jinja_template jinja_template;
struct jinja_run;
struct dict;

/* Start from {0}. `plain` has a byte for each byte of the text: non-zero where that byte came
 * from a value marked plain, and not from the template. */
typedef struct {
    buffer text, plain;
    bool over_limit; /* the render failed for its steps, its memory or a text's length */
} jinja_output;

/* Adds the template's variables with the functions of value.h. Any of those may fail and not
 * return, so whatever needs freeing must be reachable from `context`. */
typedef void jinja_binder(struct jinja_run *run, struct dict *variables, void *context);

jinja_template *jinja_compile(slice source, bough_error *error);
void jinja_free(jinja_template *compiled);

/* Fills `out`, which the caller frees, also after a failure. */
bool jinja_render(const jinja_template *compiled, jinja_binder *bind, void *context,
                  jinja_output *out, bough_error *error);
void jinja_output_free(jinja_output *out);

/* Running a compiled template. */
#pragma once

#include "text/jinja/tree.h"

/* The variables of one entry into a scope. */
typedef struct frame {
    struct frame *outer;
    value slots[];
} frame;

typedef struct closure {
    const node *macro;
    frame *outer;
} closure;

typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

static inline value *jinja_slot(frame *locals, uint32_t hops, uint32_t slot) {
    while (hops-- > 0) locals = locals->outer;
    return &locals->slots[slot];
}

/* evaluate.c */

value jinja_evaluate(jinja_run *run, const node *n, frame *locals);

/* execute.c */

frame *jinja_new_frame(jinja_run *run, const scope *layout, frame *outer);
void jinja_assign(jinja_run *run, const node *target, value v, frame *locals);
/* Runs a list of statements, adding to the run's text. */
flow jinja_execute(jinja_run *run, const node *statements, frame *locals);
/* The same, but returns the text. */
value jinja_capture(jinja_run *run, const node *statements, frame *locals);
value jinja_call_macro(jinja_run *run, const closure *called, const call *c);

/* loop.c */

flow jinja_run_loop(jinja_run *run, const node *each, value items, frame *outer, int depth);
/* loop.name; KIND_MISSING if there is none. */
value jinja_loop_attribute(jinja_run *run, value subject, const string *name);
/* loop(items), in a recursive loop. */
value jinja_call_loop(jinja_run *run, const struct loop *state, const call *c);

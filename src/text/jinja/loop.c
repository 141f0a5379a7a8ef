/* For loops, and their variable `loop`. */
#include "text/jinja/evaluate.h"
#include "text/jinja/text.h"

/* A loop's `if` filter is evaluated lazily, only as far as the body looks ahead, since the body may
 * change what it tests. */
typedef struct loop {
    const node *each;
    frame *outer;
    list source;
    size_t tested; /* items of the source */
    value *passed; /* those that passed the test; the source's own if there is no test */
    size_t count, index;
    int depth;
    value changed; /* what loop.changed() saw last */
} loop;

typedef enum {
    INDEX0,
    INDEX,
    FIRST,
    LAST,
    PREVITEM,
    NEXTITEM,
    LENGTH,
    REVINDEX,
    REVINDEX0,
    DEPTH,
    DEPTH0
} loop_property;

static bool passes(jinja_run *run, const loop *state, value item) {
    arena_mark mark = jinja_mark(run);
    frame *locals = jinja_new_frame(run, state->each->test_scope, state->outer);
    jinja_assign(run, state->each->target, item, locals);
    bool passed = jinja_truth(jinja_evaluate(run, state->each->test, locals));
    jinja_reclaim(run, mark);
    return passed;
}

/* Whether the loop has an iteration with this index. */
static bool reaches(jinja_run *run, loop *state, size_t index) {
    while (state->count <= index && state->tested < state->source.count) {
        value item = state->source.items[state->tested++];
        if (!state->each->test)
            state->count++;
        else if (passes(run, state, item))
            state->passed[state->count++] = item;
    }
    return index < state->count;
}

static flow run_round(jinja_run *run, loop *state) {
    const node *each = state->each;
    arena_mark mark = jinja_mark(run);
    run->line = each->line;
    frame *locals = jinja_new_frame(run, each->scope, state->outer);
    jinja_assign(run, each->target, state->passed[state->index], locals);
    locals->slots[each->slot] = (value){KIND_LOOP, .loop = state};
    flow next = jinja_execute(run, each->body, locals);
    jinja_reclaim(run, mark);
    return next;
}

flow jinja_run_loop(jinja_run *run, const node *each, value items, frame *outer, int depth) {
    loop *state = jinja_allocate(run, sizeof *state);
    *state = (loop){each, outer, jinja_iterate(run, items), .depth = depth};
    state->passed = (each->test ? jinja_new_list(run, state->source.count) : &state->source)->items;
    bool finished_one = false; /* Jinja runs `else` unless some iteration reached its end */
    jinja_enter(run);
    for (size_t index = 0; reaches(run, state, index); index++) {
        state->index = index;
        flow next = run_round(run, state);
        finished_one |= next == FLOW_ON;
        if (next == FLOW_BREAK) break;
    }
    jinja_leave(run);
    jinja_put_back(items, state->source.count - state->tested);
    return finished_one ? FLOW_ON : jinja_execute(run, each->otherwise, outer);
}

value jinja_call_loop(jinja_run *run, const loop *state, const call *c) {
    if (!state->each->recursive) jinja_fail(run, "only a loop marked 'recursive' can be called");
    if (c->count != 1 || c->keywords) jinja_fail(run, "'loop' takes one argument");
    size_t begin = jinja_begin(run);
    jinja_run_loop(run, state->each, c->items[0], state->outer, state->depth + 1);
    return jinja_text(jinja_end(run, begin));
}

static int64_t length_of(jinja_run *run, loop *state) {
    jinja_spend_bytes(run, state->source.count - state->tested);
    reaches(run, state, SIZE_MAX);
    return (int64_t)state->count;
}

static value read_property(jinja_run *run, loop *state, loop_property which, const string *name) {
    int64_t index = (int64_t)state->index;
    switch (which) {
    case INDEX0: return jinja_integer(index);
    case INDEX: return jinja_integer(index + 1);
    case FIRST: return jinja_bool(index == 0);
    case LAST: return jinja_bool(!reaches(run, state, index + 1));
    case PREVITEM: return index > 0 ? state->passed[index - 1] : jinja_undefined(name);
    case NEXTITEM:
        return reaches(run, state, index + 1) ? state->passed[index + 1] : jinja_undefined(name);
    case LENGTH: return jinja_integer(length_of(run, state));
    case REVINDEX: return jinja_integer(length_of(run, state) - index);
    case REVINDEX0: return jinja_integer(length_of(run, state) - index - 1);
    default: return jinja_integer(state->depth + (which == DEPTH));
    }
}

static value cycle(jinja_run *run, const call *c) {
    (void)run;
    return c->items[c->self.loop->index % c->count];
}

static value changed(jinja_run *run, const call *c) {
    list *seen = jinja_new_list(run, c->count);
    for (size_t i = 0; i < c->count; i++) jinja_append(run, seen, c->items[i]);
    value now = jinja_sequence(KIND_TUPLE, seen);
    if (jinja_equal(run, now, c->self.loop->changed)) return jinja_bool(false);
    c->self.loop->changed = now;
    run->pins++;
    return jinja_bool(true);
}

value jinja_loop_attribute(jinja_run *run, value subject, const string *name) {
    static const builtin attributes[] = {
        {"index0", .variant = INDEX0},       {"index", .variant = INDEX},
        {"first", .variant = FIRST},         {"last", .variant = LAST},
        {"previtem", .variant = PREVITEM},   {"nextitem", .variant = NEXTITEM},
        {"length", .variant = LENGTH},       {"revindex", .variant = REVINDEX},
        {"revindex0", .variant = REVINDEX0}, {"depth", .variant = DEPTH},
        {"depth0", .variant = DEPTH0},       {"cycle", cycle, "*", 1},
        {"changed", changed, "*"},           {NULL},
    };
    const builtin *entry = jinja_look_up(attributes, jinja_bytes(name));
    if (!entry) return (value){0};
    return entry->apply ? jinja_bind(run, entry, subject)
                        : read_property(run, subject.loop, entry->variant, name);
}

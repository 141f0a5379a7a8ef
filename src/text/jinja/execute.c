/* Statements, and calls of macros. */
#include "text/jinja/evaluate.h"
#include "text/jinja/text.h"

frame *jinja_new_frame(jinja_run *run, const scope *layout, frame *outer) {
    jinja_spend(run, 1 + layout->count);
    frame *locals = jinja_allocate(run, sizeof *locals + layout->count * sizeof(value));
    locals->outer = outer;
    for (size_t i = 0; i < layout->count; i++) {
        const variable *v = &layout->variables[i];
        const value *first = NULL;
        if (v->start == START_OUTER) first = jinja_slot(outer, v->hops, v->slot);
        if (v->start == START_GLOBAL) first = jinja_find(run, run->variables, jinja_text(v->name));
        locals->slots[i] = first ? *first : jinja_undefined(v->name);
    }
    return locals;
}

/* A namespace may be older than the loop iteration that sets its member. So that iteration's memory
 * is pinned if the namespace grows or now points into it. */
static void set_member(jinja_run *run, value owner, value name, value v) {
    if (owner.kind != KIND_NAMESPACE)
        jinja_fail(run, "only a namespace's attributes can be set, not those of %s",
                   jinja_type_name(owner));
    jinja_check_member(run, name);
    size_t capacity = owner.dict->capacity;
    jinja_set(run, owner.dict, name, v);
    run->pins += owner.dict->capacity != capacity || !(v.kind == KIND_NONE || jinja_is_number(v));
}

static void unpack(jinja_run *run, const node *targets, value v, frame *locals) {
    list items = jinja_iterate(run, v);
    size_t count = 0;
    for (const node *target = targets; target; target = target->next) count++;
    jinja_spend(run, count);
    if (count != items.count)
        jinja_fail(run, "cannot unpack %zu values into %zu", items.count, count);
    for (size_t i = 0; targets; targets = targets->next)
        jinja_assign(run, targets, items.items[i++], locals);
}

void jinja_assign(jinja_run *run, const node *target, value v, frame *locals) {
    if (target->kind == NODE_NAME)
        locals->slots[target->slot] = v;
    else if (target->kind == NODE_TUPLE)
        unpack(run, target->items, v, locals);
    else
        set_member(run, jinja_evaluate(run, target->subject, locals), target->constant, v);
}

static flow execute_if(jinja_run *run, const node *branch, frame *locals) {
    for (; branch; branch = branch->next)
        if (!branch->test || jinja_truth(jinja_evaluate(run, branch->test, locals)))
            return jinja_execute(run, branch->body, locals);
    return FLOW_ON;
}

static flow execute_with(jinja_run *run, const node *with, frame *outer) {
    frame *locals = jinja_new_frame(run, with->scope, outer);
    for (const node *set = with->items; set; set = set->next)
        jinja_assign(run, set->target, jinja_evaluate(run, set->subject, outer), locals);
    return jinja_execute(run, with->body, locals);
}

static flow execute_one(jinja_run *run, const node *n, frame *locals) {
    value subject = n->subject ? jinja_evaluate(run, n->subject, locals) : jinja_none();
    run->line = n->line;
    switch (n->kind) {
    case NODE_PRINT: jinja_print(run, subject); return FLOW_ON;
    case NODE_SET: jinja_assign(run, n->target, subject, locals); return FLOW_ON;
    case NODE_IF: return execute_if(run, n->items, locals);
    case NODE_FOR: return jinja_run_loop(run, n, subject, locals, 0);
    case NODE_WITH: return execute_with(run, n, locals);
    default: return n->kind == NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

flow jinja_execute(jinja_run *run, const node *statements, frame *locals) {
    jinja_enter(run);
    flow next = FLOW_ON;
    for (; statements && next == FLOW_ON; statements = statements->next)
        next = execute_one(run, statements, locals);
    jinja_leave(run);
    return next;
}

value jinja_capture(jinja_run *run, const node *statements, frame *locals) {
    size_t begin = jinja_begin(run);
    int line = run->line;
    jinja_execute(run, statements, locals);
    run->line = line;
    return jinja_text(jinja_end(run, begin));
}

/* Parameters take the first slots, in order; those from `first` on may be given by name. */
static void bind_keywords(jinja_run *run, const node *macro, const dict *keywords, size_t first,
                          frame *locals) {
    const node *caller = macro->extras[EXTRA_CALLER], *kwargs = macro->extras[EXTRA_KWARGS];
    if (kwargs) locals->slots[kwargs->slot] = jinja_mapping(jinja_new_dict(run));
    for (size_t i = 0; keywords && i < keywords->count; i++) {
        dict_entry given = keywords->entries[i];
        const node *name = caller && jinja_equal(run, caller->constant, given.key) ? caller : NULL;
        for (const node *set = macro->items; set && !name; set = set->next) {
            jinja_spend(run, 1);
            if (set->target->slot >= first && jinja_equal(run, set->target->constant, given.key))
                name = set->target;
        }
        if (name)
            locals->slots[name->slot] = given.item;
        else if (kwargs)
            jinja_set(run, locals->slots[kwargs->slot].dict, given.key, given.item);
        else
            jinja_fail(run, "the macro '%.*s' got an unexpected argument '%.*s'",
                       SHOWN(macro->constant.string), SHOWN(given.key.string));
    }
}

static void bind_arguments(jinja_run *run, const node *macro, const call *c, frame *locals) {
    size_t used = 0;
    for (const node *set = macro->items; set && used < c->count; set = set->next)
        locals->slots[set->target->slot] = c->items[used++];
    const node *varargs = macro->extras[EXTRA_VARARGS];
    if (varargs) {
        list *rest = jinja_new_list(run, c->count - used);
        for (size_t i = used; i < c->count; i++) jinja_append(run, rest, c->items[i]);
        locals->slots[varargs->slot] = jinja_sequence(KIND_TUPLE, rest);
    } else if (used < c->count) {
        jinja_fail(run, "the macro '%.*s' takes at most %zu arguments, not %zu",
                   SHOWN(macro->constant.string), used, c->count);
    }
    bind_keywords(run, macro, c->keywords, used, locals);
}

value jinja_call_macro(jinja_run *run, const closure *called, const call *c) {
    const node *macro = called->macro;
    frame *locals = jinja_new_frame(run, macro->scope, called->outer);
    bind_arguments(run, macro, c, locals);
    for (const node *set = macro->items; set; set = set->next) {
        const node *name = set->target;
        if (set->subject && name->slot >= c->count && !jinja_find(run, c->keywords, name->constant))
            locals->slots[name->slot] = jinja_evaluate(run, set->subject, locals);
    }
    return jinja_capture(run, macro->body, locals);
}

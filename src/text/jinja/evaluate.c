/* Expressions. */
#include "text/jinja/evaluate.h"

#include "text/jinja/text.h"

/* Evaluates a subexpression, then restores the line number so that errors point at the whole
 * expression. */
static value operand(jinja_run *run, const node *part, frame *locals) {
    int line = run->line;
    value result = jinja_evaluate(run, part, locals);
    run->line = line;
    return result;
}

static list *evaluate_list(jinja_run *run, const node *items, frame *locals) {
    list *values = jinja_new_list(run, 0);
    for (; items; items = items->next) jinja_append(run, values, operand(run, items, locals));
    return values;
}

static value evaluate_dict(jinja_run *run, const node *n, frame *locals) {
    const list *parts = evaluate_list(run, n->items, locals);
    dict *entries = jinja_new_dict(run);
    for (size_t i = 0; i < parts->count; i += 2)
        jinja_set(run, entries, parts->items[i], parts->items[i + 1]);
    return jinja_mapping(entries);
}

static value evaluate_slice(jinja_run *run, const node *n, frame *locals) {
    value subject = operand(run, n->subject, locals);
    const value *bounds = evaluate_list(run, n->items, locals)->items;
    return jinja_slice(run, subject, bounds[0], bounds[1], bounds[2]);
}

static void add_keyword(jinja_run *run, dict **keywords, value name, value argument) {
    const string *text = jinja_need_string(run, name, "an argument's name");
    if (jinja_find(run, *keywords, name)) jinja_fail(run, "'%.*s' is given twice", SHOWN(text));
    if (!*keywords) *keywords = jinja_new_dict(run);
    jinja_set(run, *keywords, name, argument);
}

static void spread(jinja_run *run, const node *n, value v, list *items, dict **keywords) {
    if (n->op == OP_MULTIPLY) {
        list more = jinja_iterate(run, v);
        for (size_t i = 0; i < more.count; i++) jinja_append(run, items, more.items[i]);
        return;
    }
    if (v.kind != KIND_DICT) jinja_fail(run, "** needs a mapping, not %s", jinja_type_name(v));
    for (size_t i = 0; i < v.dict->count; i++)
        add_keyword(run, keywords, v.dict->entries[i].key, v.dict->entries[i].item);
}

static void evaluate_arguments(jinja_run *run, const node *argument, frame *locals, call *out) {
    list *items = jinja_new_list(run, 2);
    dict *keywords = NULL;
    for (; argument; argument = argument->next) {
        if (argument->kind == NODE_KEYWORD)
            add_keyword(run, &keywords, argument->constant,
                        operand(run, argument->subject, locals));
        else if (argument->kind == NODE_SPREAD)
            spread(run, argument, operand(run, argument->subject, locals), items, &keywords);
        else
            jinja_append(run, items, operand(run, argument, locals));
    }
    *out = (call){out->self, items->items, items->count, keywords};
}

/* A call, a filter or a test. */
static value evaluate_call(jinja_run *run, const node *n, frame *locals) {
    call c = {operand(run, n->subject, locals)};
    if (n->items) evaluate_arguments(run, n->items, locals, &c);
    if (n->entry) return jinja_apply(run, n->entry, &c);
    if (n->kind != NODE_CALL) {
        const char *sort = n->kind == NODE_FILTER ? "filter" : "test";
        jinja_unsupported(run, "the %s '%.*s'", sort, SHOWN(n->constant.string));
    }
    value called = c.self;
    if (called.kind == KIND_MACRO) return jinja_call_macro(run, called.macro, &c);
    if (called.kind == KIND_LOOP) return jinja_call_loop(run, called.loop, &c);
    jinja_need_defined(run, called);
    if (called.kind != KIND_FUNCTION)
        jinja_fail(run, "%s cannot be called", jinja_type_name(called));
    c.self = called.function->self;
    return jinja_apply(run, called.function->entry, &c);
}

static value evaluate_comparison(jinja_run *run, const node *n, frame *locals) {
    value left = operand(run, n->subject, locals);
    for (const node *link = n->items; link; link = link->next) {
        value right = operand(run, link->subject, locals);
        if (!jinja_compare(run, link->op, left, right)) return jinja_bool(false);
        left = right;
    }
    return jinja_bool(true);
}

static value evaluate_operator(jinja_run *run, const node *n, frame *locals) {
    value subject = operand(run, n->subject, locals);
    switch (n->kind) {
    case NODE_ATTRIBUTE: return jinja_attribute(run, subject, n->constant.string);
    case NODE_ITEM: return jinja_item(run, subject, operand(run, n->items, locals));
    case NODE_NOT: return jinja_bool(!jinja_truth(subject));
    case NODE_SIGN: return jinja_signed(run, subject, n->op == OP_SUBTRACT);
    case NODE_AND: return jinja_truth(subject) ? operand(run, n->items, locals) : subject;
    case NODE_OR: return jinja_truth(subject) ? subject : operand(run, n->items, locals);
    default: return jinja_arithmetic(run, n->op, subject, operand(run, n->items, locals));
    }
}

static value make_closure(jinja_run *run, const node *macro, frame *locals) {
    closure *made = jinja_allocate(run, sizeof *made);
    *made = (closure){macro, locals};
    return (value){KIND_MACRO, .macro = made};
}

static value dispatch(jinja_run *run, const node *n, frame *locals) {
    switch (n->kind) {
    case NODE_CONSTANT: return n->constant;
    case NODE_NAME: return *jinja_slot(locals, n->hops, n->slot);
    case NODE_LIST: return jinja_sequence(KIND_LIST, evaluate_list(run, n->items, locals));
    case NODE_TUPLE: return jinja_sequence(KIND_TUPLE, evaluate_list(run, n->items, locals));
    case NODE_DICT: return evaluate_dict(run, n, locals);
    case NODE_SLICE: return evaluate_slice(run, n, locals);
    case NODE_CALL:
    case NODE_FILTER:
    case NODE_TEST: return evaluate_call(run, n, locals);
    case NODE_COMPARE: return evaluate_comparison(run, n, locals);
    case NODE_CONDITIONAL:
        return operand(run, jinja_truth(operand(run, n->test, locals)) ? n->body : n->otherwise,
                       locals);
    case NODE_CAPTURE: return jinja_capture(run, n->body, locals);
    case NODE_SCOPED: return operand(run, n->subject, jinja_new_frame(run, n->scope, locals));
    case NODE_MACRO: return make_closure(run, n, locals);
    default: return evaluate_operator(run, n, locals);
    }
}

value jinja_evaluate(jinja_run *run, const node *n, frame *locals) {
    run->line = n->line;
    jinja_enter(run);
    value result = dispatch(run, n, locals);
    jinja_leave(run);
    return result;
}

/* Gives each name a slot, by Jinja's rules. A loop iteration, a macro call and a captured block
 * each have a scope; `if` has none. A name that is set anywhere in a scope belongs to it
 * throughout, and starts as a copy of the outer one, so no assignment is seen outside. */
#include "base/numbers.h"
#include "text/jinja/tree.h"

static scope *new_scope(jinja_run *run, const scope *outer) {
    scope *made = jinja_allocate(run, sizeof *made);
    *made = (scope){.outer = outer, .variables = (variable *)(made + 1)};
    return made;
}

static bool locate(jinja_run *run, const scope *within, value name, uint32_t *hops,
                   uint32_t *slot) {
    for (*hops = 0; within; within = within->outer, ++*hops) {
        jinja_spend(run, 1 + within->count);
        for (*slot = 0; *slot < within->count; ++*slot)
            if (jinja_equal(run, jinja_text(within->variables[*slot].name), name)) return true;
    }
    return false;
}

static void add_variable(jinja_run *run, scope *within, variable added) {
    if (within->count == within->capacity) {
        within->capacity = MAX(4, 2 * within->capacity);
        variable *larger = jinja_allocate(run, within->capacity * sizeof *larger);
        within->variables = memcpy(larger, within->variables, within->count * sizeof *larger);
    }
    within->variables[within->count++] = added;
}

static void note_read(jinja_run *run, scope *within, value name) {
    uint32_t hops, slot;
    if (!locate(run, within, name, &hops, &slot))
        add_variable(run, within, (variable){name.string, START_GLOBAL});
}

/* `start` is for a name that no outer scope has. */
static void note_write(jinja_run *run, scope *within, const node *target, variable_start start) {
    uint32_t hops, slot;
    if (target->kind == NODE_TUPLE) {
        for (const node *item = target->items; item; item = item->next)
            note_write(run, within, item, start);
    } else if (target->kind == NODE_ATTRIBUTE) {
        note_read(run, within, target->subject->constant);
    } else if (!locate(run, within, target->constant, &hops, &slot)) {
        add_variable(run, within, (variable){target->constant.string, start});
    } else if (hops > 0) {
        add_variable(run, within, (variable){target->constant.string, START_OUTER, hops - 1, slot});
    }
}

/* Adds the variables that these nodes use, without going into the scopes that they open. A name
 * that is first set under an `if` keeps its global value until then. */
static void collect(jinja_run *run, scope *within, const node *n, bool conditional) {
    jinja_enter(run);
    for (; n; n = n->next) {
        run->line = n->line;
        if (n->kind == NODE_NAME) {
            note_read(run, within, n->constant);
        } else if (n->kind == NODE_FOR) {
            collect(run, within, n->subject, conditional);
        } else if (n->kind == NODE_WITH) {
            for (const node *set = n->items; set; set = set->next)
                collect(run, within, set->subject, conditional);
        } else if (n->kind != NODE_MACRO && n->kind != NODE_SCOPED) {
            const node *parts[] = {n->subject, n->test, n->items, n->body, n->otherwise};
            for (size_t i = 0; i < COUNT_OF(parts); i++)
                if (parts[i]) collect(run, within, parts[i], conditional || n->kind == NODE_IF);
            if (n->target)
                note_write(run, within, n->target, conditional ? START_GLOBAL : START_UNDEFINED);
        }
    }
    jinja_leave(run);
}

static void resolve(jinja_run *run, scope *within, node *n);

static void resolve_scope(jinja_run *run, scope *within, node *body) {
    collect(run, within, body, false);
    resolve(run, within, body);
}

/* The target comes first in both of the loop's scopes, so its slots serve for either. */
static void resolve_for(jinja_run *run, scope *outer, node *each) {
    resolve(run, outer, each->subject);
    resolve(run, outer, each->otherwise);
    each->scope = new_scope(run, outer);
    each->test_scope = new_scope(run, outer);
    note_write(run, each->scope, each->target, START_UNDEFINED);
    note_write(run, each->test_scope, each->target, START_UNDEFINED);
    each->slot = each->scope->count;
    add_variable(run, each->scope, (variable){jinja_string(run, slice_of("loop"), false).string});
    resolve(run, each->scope, each->target);
    resolve_scope(run, each->test_scope, each->test);
    resolve_scope(run, each->scope, each->body);
}

static void resolve_with(jinja_run *run, scope *outer, node *with) {
    with->scope = new_scope(run, outer);
    for (node *set = with->items; set; set = set->next) {
        resolve(run, outer, set->subject);
        note_write(run, with->scope, set->target, START_UNDEFINED);
        resolve(run, with->scope, set->target);
    }
    resolve_scope(run, with->scope, with->body);
}

static void add_parameter(jinja_run *run, scope *within, node *name) {
    add_variable(run, within, (variable){name->constant.string, START_UNDEFINED});
    resolve(run, within, name);
}

static void resolve_macro(jinja_run *run, scope *outer, node *macro) {
    macro->scope = new_scope(run, outer);
    for (node *set = macro->items; set; set = set->next)
        add_parameter(run, macro->scope, set->target);
    for (int i = 0; i < EXTRA_COUNT; i++)
        if (macro->extras[i]) add_parameter(run, macro->scope, macro->extras[i]);
    resolve_scope(run, macro->scope, macro->items);
    resolve_scope(run, macro->scope, macro->body);
}

static void resolve(jinja_run *run, scope *within, node *n) {
    jinja_enter(run);
    for (; n; n = n->next) {
        run->line = n->line;
        switch (n->kind) {
        case NODE_NAME: INVARIANT(locate(run, within, n->constant, &n->hops, &n->slot)); break;
        case NODE_FOR: resolve_for(run, within, n); break;
        case NODE_WITH: resolve_with(run, within, n); break;
        case NODE_MACRO: resolve_macro(run, within, n); break;
        case NODE_SCOPED: resolve_scope(run, n->scope = new_scope(run, within), n->subject); break;
        default: {
            node *parts[] = {n->subject, n->test, n->items, n->body, n->otherwise, n->target};
            for (size_t i = 0; i < COUNT_OF(parts); i++)
                if (parts[i]) resolve(run, within, parts[i]);
        }
        }
    }
    jinja_leave(run);
}

void jinja_resolve(jinja_run *run, node *root) { resolve_with(run, NULL, root); }

#include "text/jinja/builtin.h"

#include "text/jinja/text.h"

const builtin *jinja_look_up(const builtin *table, slice name) {
    for (; name.length > 0 && table->name; table++)
        if (table->name[0] == name.data[0] && slice_is(name, table->name)) return table;
    return NULL;
}

value jinja_bind(jinja_run *run, const builtin *entry, value self) {
    function *bound = jinja_allocate(run, sizeof *bound);
    *bound = (function){entry, self};
    return (value){KIND_FUNCTION, .function = bound};
}

/* The position of a name among the parameters; their count if it is not one of them. */
static size_t position_of(const char *parameters, slice name) {
    size_t position = 0;
    for (const char *at = parameters; at && *at; position++) {
        size_t length = strcspn(at, " ");
        if (slice_equal(name, (slice){at, length})) break;
        at += length + (at[length] == ' ');
    }
    return position;
}

static void match_arguments(jinja_run *run, const builtin *entry, call *c) {
    size_t count = position_of(entry->parameters, (slice){0});
    if (c->count > count)
        jinja_fail(run, "'%s' takes at most %zu arguments, not %zu", entry->name, count, c->count);
    value *items = jinja_allocate(run, count * sizeof *items);
    for (size_t i = 0; i < count; i++) items[i] = i < c->count ? c->items[i] : (value){0};
    for (size_t i = 0; c->keywords && i < c->keywords->count; i++) {
        const string *name = c->keywords->entries[i].key.string;
        size_t position = position_of(entry->parameters, jinja_bytes(name));
        if (position == count || items[position].kind != KIND_MISSING)
            jinja_fail(run, "'%s' got an unexpected argument '%.*s'", entry->name, SHOWN(name));
        items[position] = c->keywords->entries[i].item;
    }
    *c = (call){c->self, items, count};
}

value jinja_apply(jinja_run *run, const builtin *entry, const call *given) {
    if (!entry->apply) jinja_unsupported(run, "'%s'", entry->name);
    jinja_enter(run);
    call c = *given;
    if (!entry->parameters || entry->parameters[0] != '*') match_arguments(run, entry, &c);
    for (size_t i = 0; i < (size_t)entry->required; i++)
        if (i >= c.count || c.items[i].kind == KIND_MISSING)
            jinja_fail(run, "'%s' lacks argument %zu", entry->name, i + 1);
    c.variant = entry->variant;
    value result = entry->apply(run, &c);
    jinja_leave(run);
    return result;
}

const builtin *jinja_find_filter(slice name) {
    const builtin *entry = jinja_look_up(jinja_scalar_filters, name);
    return entry ? entry : jinja_look_up(jinja_sequence_filters, name);
}

const builtin *jinja_find_test(slice name) { return jinja_look_up(jinja_tests, name); }

const builtin *jinja_need_filter(jinja_run *run, const string *name) {
    const builtin *entry = jinja_find_filter(jinja_bytes(name));
    if (!entry) jinja_unsupported(run, "the filter '%.*s'", SHOWN(name));
    return entry;
}

const builtin *jinja_need_test(jinja_run *run, const string *name) {
    const builtin *entry = jinja_find_test(jinja_bytes(name));
    if (!entry) jinja_unsupported(run, "the test '%.*s'", SHOWN(name));
    return entry;
}

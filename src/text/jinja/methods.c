/* Finding a value's methods, and those of lists and dicts. */
#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

/* Variants of entries that have no function. The sandbox hides a method that MUTATES its object,
 * and a PROPERTY is not a method. */
enum { MUTATES = -1, PROPERTY = -2 };

static value get(jinja_run *run, const call *c) {
    const value *found = jinja_find(run, c->self.dict, c->items[0]);
    return found ? *found : jinja_or(c->items[1], jinja_none());
}

static value view(jinja_run *run, const call *c) {
    return jinja_sequence(c->variant, jinja_dict_view(run, c->self.dict, c->variant));
}

static value copy(jinja_run *run, const call *c) {
    (void)run;
    return c->self; /* lists and dicts are immutable */
}

static value count(jinja_run *run, const call *c) {
    int64_t found = 0;
    jinja_spend(run, c->self.list->count);
    for (size_t i = 0; i < c->self.list->count; i++)
        found += jinja_equal(run, c->self.list->items[i], c->items[0]);
    return jinja_integer(found);
}

static value index_of(jinja_run *run, const call *c) {
    for (size_t i = 0; i < c->self.list->count; i++) {
        jinja_spend(run, 1);
        if (jinja_equal(run, c->self.list->items[i], c->items[0])) return jinja_integer((int64_t)i);
    }
    jinja_fail(run, "the item is not in the list");
}

static const builtin dict_methods[] = {
    {"get", get, "key default", 1},
    {"items", view, NULL, 0, KIND_ITEMS},
    {"keys", view, NULL, 0, KIND_KEYS},
    {"values", view, NULL, 0, KIND_VALUES},
    {"copy", copy},
    {"fromkeys"},
    {"clear", .variant = MUTATES},
    {"pop", .variant = MUTATES},
    {"popitem", .variant = MUTATES},
    {"setdefault", .variant = MUTATES},
    {"update", .variant = MUTATES},
    {NULL},
};

enum { LIST_ONLY = 9 }; /* a tuple lacks this many of the first methods */
static const builtin list_methods[] = {
    {"append", .variant = MUTATES},
    {"clear", .variant = MUTATES},
    {"extend", .variant = MUTATES},
    {"insert", .variant = MUTATES},
    {"pop", .variant = MUTATES},
    {"remove", .variant = MUTATES},
    {"reverse", .variant = MUTATES},
    {"sort", .variant = MUTATES},
    {"copy", copy},
    {"count", count, "value", 1},
    {"index", index_of, "value", 1},
    {NULL},
};

static const builtin number_attributes[] = {
    {"denominator", .variant = PROPERTY},
    {"imag", .variant = PROPERTY},
    {"numerator", .variant = PROPERTY},
    {"real", .variant = PROPERTY},
    {NULL},
};

static const builtin *methods_of(value v) {
    if (v.kind == KIND_DICT) return dict_methods;
    if (v.kind == KIND_STRING) return jinja_string_methods;
    if (jinja_is_indexed(v)) return list_methods + (v.kind == KIND_LIST ? 0 : LIST_ONLY);
    return jinja_is_number(v) ? number_attributes : NULL;
}

value jinja_method(jinja_run *run, value subject, const string *name) {
    const builtin *table = methods_of(subject);
    const builtin *entry = table ? jinja_look_up(table, jinja_bytes(name)) : NULL;
    jinja_spend(run, subject.kind == KIND_STRING ? 8 : 1);
    if (!entry) return (value){0};
    if (entry->variant == PROPERTY) jinja_unsupported(run, "a number's '%s'", entry->name);
    if (entry->variant == MUTATES)
        return (value){KIND_UNDEFINED, .forbidden = true, .string = name};
    return jinja_bind(run, entry, subject);
}

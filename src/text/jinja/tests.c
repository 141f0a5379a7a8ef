/* The tests that follow `is`. */
#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

#define BIT(kind) (1 << KIND_##kind)

enum {
    INTEGERS = BIT(INTEGER) | BIT(HUGE),
    SEQUENCES = BIT(UNDEFINED) | BIT(STRING) | BIT(LIST) | BIT(TUPLE) | BIT(RANGE) | BIT(DICT),
    ITERABLES = SEQUENCES | BIT(KEYS) | BIT(VALUES) | BIT(ITEMS) | BIT(GENERATOR) | BIT(LOOP),
    CALLABLES = BIT(UNDEFINED) | BIT(LOOP) | BIT(MACRO) | BIT(FUNCTION),
};

static value of_kind(jinja_run *run, const call *c) {
    (void)run;
    return jinja_bool(c->variant & (1 << c->self.kind));
}

static value is_constant(jinja_run *run, const call *c) {
    (void)run;
    return jinja_bool(c->self.kind == KIND_BOOL && c->self.integer == c->variant);
}

static value escaped(jinja_run *run, const call *c) {
    (void)run;
    return jinja_bool(c->self.kind == KIND_STRING && c->self.string->markup);
}

static value compares(jinja_run *run, const call *c) {
    return jinja_bool(jinja_compare(run, c->variant, c->self, c->items[0]));
}

/* Tests whether dividing by the argument, or by 2 if there is none, leaves the variant as
 * remainder. */
static value leaves(jinja_run *run, const call *c) {
    value divisor = c->count > 0 ? c->items[0] : jinja_integer(2);
    value rest = jinja_arithmetic(run, OP_MODULO, c->self, divisor);
    return jinja_bool(jinja_equal(run, rest, jinja_integer(c->variant)));
}

static value in_case(jinja_run *run, const call *c) {
    return jinja_bool(jinja_is_class(run, jinja_to_string(run, c->self), c->variant));
}

static value same_as(jinja_run *run, const call *c) {
    value a = c->self, b = c->items[0];
    if (a.kind != b.kind || !jinja_equal(run, a, b)) return jinja_bool(false);
    if (a.kind == KIND_DICT) return jinja_bool(a.dict == b.dict);
    bool small = jinja_is_whole(a) && a.integer >= -5 && a.integer <= 256;
    if (a.kind == KIND_NONE || a.kind == KIND_NAMESPACE || small) return jinja_bool(true);
    /* Whether these are one object is an accident of Python's implementation. */
    jinja_unsupported(run, "'sameas' between equal values of type %s", jinja_type_name(a));
}

static value names_builtin(jinja_run *run, const call *c) {
    slice name = jinja_bytes(jinja_to_string(run, c->self));
    jinja_spend(run, 8);
    return jinja_bool(c->variant ? jinja_find_filter(name) : jinja_find_test(name));
}

const builtin jinja_tests[] = {
    {"defined", of_kind, NULL, 0, ~BIT(UNDEFINED)},
    {"undefined", of_kind, NULL, 0, BIT(UNDEFINED)},
    {"none", of_kind, NULL, 0, BIT(NONE)},
    {"boolean", of_kind, NULL, 0, BIT(BOOL)},
    {"integer", of_kind, NULL, 0, INTEGERS},
    {"float", of_kind, NULL, 0, BIT(REAL)},
    {"number", of_kind, NULL, 0, INTEGERS | BIT(BOOL) | BIT(REAL)},
    {"string", of_kind, NULL, 0, BIT(STRING)},
    {"mapping", of_kind, NULL, 0, BIT(DICT)},
    {"sequence", of_kind, NULL, 0, SEQUENCES},
    {"iterable", of_kind, NULL, 0, ITERABLES},
    {"callable", of_kind, NULL, 0, CALLABLES},
    {"false", is_constant, NULL, 0, false},
    {"true", is_constant, NULL, 0, true},
    {"escaped", escaped},
    {"even", leaves, NULL, 0, 0},
    {"odd", leaves, NULL, 0, 1},
    {"divisibleby", leaves, "num", 1, 0},
    {"lower", in_case, NULL, 0, CLASS_LOWER},
    {"upper", in_case, NULL, 0, CLASS_UPPER},
    {"sameas", same_as, "other", 1},
    {"filter", names_builtin, NULL, 0, true},
    {"test", names_builtin, NULL, 0, false},
    {"in", compares, "seq", 1, OP_IN},
    {"==", compares, "b", 1, OP_EQUAL},
    {"eq", compares, "b", 1, OP_EQUAL},
    {"equalto", compares, "b", 1, OP_EQUAL},
    {"!=", compares, "b", 1, OP_UNEQUAL},
    {"ne", compares, "b", 1, OP_UNEQUAL},
    {"<", compares, "b", 1, OP_LESS},
    {"lt", compares, "b", 1, OP_LESS},
    {"lessthan", compares, "b", 1, OP_LESS},
    {"<=", compares, "b", 1, OP_AT_MOST},
    {"le", compares, "b", 1, OP_AT_MOST},
    {">", compares, "b", 1, OP_GREATER},
    {"gt", compares, "b", 1, OP_GREATER},
    {"greaterthan", compares, "b", 1, OP_GREATER},
    {">=", compares, "b", 1, OP_AT_LEAST},
    {"ge", compares, "b", 1, OP_AT_LEAST},
    {NULL},
};

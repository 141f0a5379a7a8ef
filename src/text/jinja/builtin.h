/* Filters, tests, methods and global functions: C functions found by name in tables. */
#pragma once

#include "text/jinja/value.h"

/* The arguments of a call. A builtin that names its parameters gets one item for each, KIND_MISSING
 * where the template gave none. A variadic one gets the arguments as they were written. */
typedef struct {
    value self; /* what is filtered or tested, or the method's object */
    const value *items;
    size_t count;
    const dict *keywords; /* may be NULL */
    int variant;          /* from the table, for a function that serves several names */
} call;

/* A table ends with a NULL name. */
typedef struct {
    const char *name;
    /* NULL if Python has it but Bough does not implement it. */
    value (*apply)(jinja_run *run, const call *c);
    const char *parameters; /* separated by spaces; "*" is variadic; NULL is none */
    int required, variant;
} builtin;

typedef struct function {
    const builtin *entry;
    value self;
} function;

static inline bool jinja_given(value v) { return v.kind != KIND_MISSING && v.kind != KIND_NONE; }
static inline value jinja_or(value v, value fallback) {
    return v.kind == KIND_MISSING ? fallback : v;
}

/* builtin.c */

const builtin *jinja_look_up(const builtin *table, slice name);
value jinja_bind(jinja_run *run, const builtin *entry, value self);
/* Matches the arguments to the parameters, and calls the builtin. */
value jinja_apply(jinja_run *run, const builtin *entry, const call *given);
/* NULL if there is none. */
const builtin *jinja_find_filter(slice name);
const builtin *jinja_find_test(slice name);
/* The same, but failing if there is none. */
const builtin *jinja_need_filter(jinja_run *run, const string *name);
const builtin *jinja_need_test(jinja_run *run, const string *name);

/* The tables of builtins, and the functions that their files share. */

extern const builtin jinja_scalar_filters[], jinja_sequence_filters[], jinja_tests[],
    jinja_string_methods[];

/* subject.name, bound; KIND_MISSING if Python's type has no such attribute. */
value jinja_method(jinja_run *run, value subject, const string *name);
void jinja_add_globals(jinja_run *run, dict *variables);
/* Fails for an attribute name that transformers does not allow in a namespace. */
void jinja_check_member(jinja_run *run, value name);

value jinja_filter_tojson(jinja_run *run, const call *c);
value jinja_method_format(jinja_run *run, const call *c);
/* These three also accept values that are not strings, as filters do. Their variants are, in order,
 * the side to strip, a case_change, and the side that the text is aligned to. */
value jinja_method_strip(jinja_run *run, const call *c);
value jinja_method_case(jinja_run *run, const call *c);
value jinja_method_justify(jinja_run *run, const call *c);
/* A string as it is, or that many spaces. */
const string *jinja_indentation(jinja_run *run, value width);
/* A stable sort of the items by their keys. */
list *jinja_sorted(jinja_run *run, const list *items, const list *keys, bool reverse);

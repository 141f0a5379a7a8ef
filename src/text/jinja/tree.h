/* A compiled template: a tree whose names are resolved to slots. */
#pragma once

#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"

/* After each kind, the fields that it uses. */
typedef enum {
    NODE_CONSTANT,    /* constant */
    NODE_NAME,        /* constant, hops, slot */
    NODE_LIST,        /* items */
    NODE_TUPLE,       /* items */
    NODE_DICT,        /* items: key, value, key, ... */
    NODE_ATTRIBUTE,   /* subject.constant */
    NODE_ITEM,        /* subject[items] */
    NODE_SLICE,       /* subject[items], always three */
    NODE_CALL,        /* subject(items) */
    NODE_FILTER,      /* subject | constant(items); entry, unless the name is unknown */
    NODE_TEST,        /* subject is constant(items); entry, likewise */
    NODE_KEYWORD,     /* an argument: constant=subject */
    NODE_SPREAD,      /* an argument: *subject, or **subject if op is OP_POWER */
    NODE_NOT,         /* subject */
    NODE_SIGN,        /* op subject */
    NODE_AND,         /* subject, items */
    NODE_OR,          /* subject, items */
    NODE_ARITHMETIC,  /* subject op items */
    NODE_COMPARE,     /* subject, items: each a NODE_OPERAND */
    NODE_OPERAND,     /* op subject */
    NODE_CONDITIONAL, /* body if test else otherwise */
    NODE_CAPTURE,     /* the text of body */
    NODE_SCOPED,      /* subject, in scope */
    NODE_MACRO,       /* constant(items: each a NODE_SET of a default), body, scope, extras */

    NODE_PRINT,  /* subject */
    NODE_SET,    /* target = subject */
    NODE_IF,     /* items: each a NODE_BRANCH */
    NODE_BRANCH, /* test, or NULL for else; body */
    NODE_FOR,    /* target in subject if test; body, otherwise, scope, test_scope, slot of `loop` */
    NODE_WITH,   /* items: each a NODE_SET; body, scope */
    NODE_BREAK,
    NODE_CONTINUE,
} node_kind;

/* The names that a macro gets if its body mentions them. */
typedef enum { EXTRA_CALLER, EXTRA_VARARGS, EXTRA_KWARGS, EXTRA_COUNT } macro_extra;

/* What a variable holds when its scope is entered. */
typedef enum { START_UNDEFINED, START_GLOBAL, START_OUTER } variable_start;

typedef struct {
    const string *name;
    variable_start start;
    uint32_t hops, slot; /* of the outer variable, from the enclosing scope */
} variable;

typedef struct scope {
    const struct scope *outer;
    variable *variables;
    size_t count, capacity;
} scope;

typedef struct node {
    node_kind kind;
    int line;
    operation op;
    bool recursive;      /* a for loop that `loop` can call */
    uint32_t hops, slot; /* a variable: how many scopes out it is, and its slot there */
    value constant;
    const builtin *entry;
    struct node *subject, *target, *test, *otherwise;
    struct node *items, *body; /* lists, linked by `next` */
    struct node *next;
    struct node **extras; /* a NODE_NAME or NULL for each macro_extra */
    scope *scope, *test_scope;
} node;

/* The root is a NODE_WITH. */
node *jinja_parse(jinja_run *run, const string *source);
/* Fills in the scopes, hops and slots. */
void jinja_resolve(jinja_run *run, node *root);

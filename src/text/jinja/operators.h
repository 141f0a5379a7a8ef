/* Python's operators, and Jinja's rules for attributes and subscripts. */
#pragma once

#include "text/jinja/value.h"

typedef enum {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_JOIN, /* ~ */
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_IN,
    OP_NOT_IN,
} operation;

/* arithmetic.c */

const char *jinja_operator_text(operation op);
/* OP_ADD to OP_JOIN. */
value jinja_arithmetic(jinja_run *run, operation op, value left, value right);
/* Unary plus, or minus. */
value jinja_signed(jinja_run *run, value number, bool negate);
/* int() of a number. */
int64_t jinja_truncate(jinja_run *run, value number);

/* compare.c */

bool jinja_equal(jinja_run *run, value left, value right);
/* OP_EQUAL to OP_NOT_IN. */
bool jinja_compare(jinja_run *run, operation op, value left, value right);

/* access.c */

/* subject.name prefers a method to an item; subject[key] prefers the item. */
value jinja_attribute(jinja_run *run, value subject, const string *name);
value jinja_item(jinja_run *run, value subject, value key);
/* A bound that is none or missing takes its default. */
value jinja_slice(jinja_run *run, value subject, value start, value stop, value step);

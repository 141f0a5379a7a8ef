/* Boolean formulas as reduced, ordered binary decision diagrams (BDDs): equal formulas have equal
 * numbers. */
#pragma once

#include "base/error.h"

typedef int32_t formula;
enum { FORMULA_FALSE, FORMULA_TRUE };
enum { MAX_FORMULAS = 1 << 19, MAX_FORMULA_DEPTH = 1500, FORMULA_CACHE = 1 << 10 };

typedef struct {
    int variable;
    formula yes, no;
    formula next; /* in its bucket */
    /* The remaining fields are for the table's owner to use. */
    int state;
    uint32_t visit;
    formula result;
} formula_node;

/* Once a limit is exceeded, `spent` is set and all results are invalid. */
typedef struct {
    formula_node *nodes;
    size_t count, capacity;
    formula *buckets; /* [capacity] */
    struct {
        formula test, yes, no, result;
    } cache[FORMULA_CACHE];
    long work_left;
    int depth;
    bool spent, starved; /* `starved`: memory ran out */
} formula_table;

/* Start from {0} with `work_left` set. Close it after a failure too. */
bool formulas_open(formula_table *table, bough_error *error);
void formulas_close(formula_table *table);

/* Counts a step of work and one level of recursion. If it returns true, the caller must decrement
 * `depth` when it is done. */
bool formulas_descend(formula_table *table);

formula formula_variable(formula_table *table, int variable);
/* test ? yes : no */
formula formula_select(formula_table *table, formula test, formula yes, formula no);

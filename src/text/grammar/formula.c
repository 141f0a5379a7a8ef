#include "text/grammar/formula.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <limits.h>

static size_t hash(int a, int b, int c) {
    uint64_t mixed = ((uint64_t)a << 42 ^ (uint64_t)b << 21 ^ (uint64_t)c) * 0x9E3779B97F4A7C15;
    return (size_t)((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 40);
}

static formula *bucket_of(formula_table *table, const formula_node *node) {
    return &table->buckets[hash(node->variable, node->yes, node->no) & (table->capacity - 1)];
}

static void link_node(formula_table *table, formula id) {
    formula *bucket = bucket_of(table, &table->nodes[id]);
    table->nodes[id].next = *bucket;
    *bucket = id;
}

static bool grow(formula_table *table, bough_error *error) {
    size_t capacity = MAX(2 * table->capacity, 256);
    formula *buckets = NEW_ARRAY(formula, capacity, error);
    if (!buckets || !GROW(table->nodes, table->capacity, capacity, error)) {
        free(buckets);
        return false;
    }
    free(table->buckets);
    table->buckets = buckets;
    for (formula id = FORMULA_TRUE + 1; id < (formula)table->count; id++) link_node(table, id);
    return true;
}

bool formulas_open(formula_table *table, bough_error *error) {
    if (!grow(table, error)) return false;
    table->nodes[FORMULA_FALSE] = table->nodes[FORMULA_TRUE] = (formula_node){INT_MAX};
    table->count = 2;
    return true;
}

void formulas_close(formula_table *table) {
    free(table->nodes);
    free(table->buckets);
}

bool formulas_descend(formula_table *table) {
    table->spent |= --table->work_left < 0 || table->depth == MAX_FORMULA_DEPTH;
    table->depth += !table->spent;
    return !table->spent;
}

static formula make(formula_table *table, int variable, formula yes, formula no) {
    if (yes == no) return yes;
    formula_node node = {variable, yes, no};
    for (formula id = *bucket_of(table, &node); id; id = table->nodes[id].next) {
        const formula_node *known = &table->nodes[id];
        if (known->variable == variable && known->yes == yes && known->no == no) return id;
    }
    bough_error ignored;
    table->spent |= table->count == MAX_FORMULAS;
    if (!table->spent && table->count == table->capacity)
        table->spent = table->starved = !grow(table, &ignored);
    if (table->spent) return FORMULA_FALSE;
    table->nodes[table->count] = node;
    link_node(table, (formula)table->count);
    return (formula)table->count++;
}

formula formula_variable(formula_table *table, int variable) {
    return make(table, variable, FORMULA_TRUE, FORMULA_FALSE);
}

static formula given(const formula_table *table, formula whole, int variable, bool value) {
    const formula_node *node = &table->nodes[whole];
    if (node->variable != variable) return whole;
    return value ? node->yes : node->no;
}

formula formula_select(formula_table *table, formula test, formula yes, formula no) {
    if (test == FORMULA_TRUE || yes == no) return yes;
    if (test == FORMULA_FALSE) return no;
    if (yes == FORMULA_TRUE && no == FORMULA_FALSE) return test;
    size_t slot = hash(test, yes, no) % FORMULA_CACHE;
    if (table->cache[slot].test == test && table->cache[slot].yes == yes &&
        table->cache[slot].no == no)
        return table->cache[slot].result;
    if (!formulas_descend(table)) return FORMULA_FALSE;
    int top = MIN(table->nodes[yes].variable, table->nodes[no].variable);
    top = MIN(top, table->nodes[test].variable);
    formula halves[2];
    for (int value = 0; value < 2; value++)
        halves[value] = formula_select(table, given(table, test, top, value),
                                       given(table, yes, top, value), given(table, no, top, value));
    table->depth--;
    table->cache[slot].test = test;
    table->cache[slot].yes = yes;
    table->cache[slot].no = no;
    return table->cache[slot].result = make(table, top, halves[1], halves[0]);
}

/* The grammar leaf that matches a JSON number within bounds. It accepts a byte only if the number
 * can still be completed. There are at most 20 digits before the point and 18 after it. */
#pragma once

#include "text/grammar/item.h"

#include <stdbool.h>

/* A decimal, in units of 1e-18. */
typedef __int128 fixed;
#define FIXED_ONE ((fixed)1000000000000000000)
#define FIXED_MAX (100 * FIXED_ONE * FIXED_ONE - 1)

typedef struct {
    fixed low, high; /* inclusive */
    fixed step;      /* The number is a multiple of this. An exponent is allowed only if it is 1. */
    double lowest, highest; /* the same bounds, for a number with an exponent */
    bool integer;           /* no point is written */
} number_rule;

/* The shortest decimal that reads back as the value, rounded up or down, and clamped to a magnitude
 * of FIXED_MAX + 1. */
fixed fixed_from(double value, bool round_up);

bool numeral_possible(const number_rule *rule);
/* What numeral_step costs, in the steps of a matcher. */
int numeral_cost(const grammar_item *item, uint8_t byte);
/* Returns LEAF_ flags. */
int numeral_step(const number_rule *rule, grammar_item *item, uint8_t byte);

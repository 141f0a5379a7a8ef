#include "text/grammar/numeral.h"

#include "base/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WHOLE_DIGITS = 20, FRACTION_DIGITS = 18, EXPONENT_DIGITS = 3, MAX_EXPONENT = 308 };
/* An item's `at` is a phase, plus NEGATIVE. Its `count` is the number of digits in that phase. */
enum { IN_WHOLE, IN_FRACTION, AFTER_E, IN_EXPONENT, PHASE = 3, NEGATIVE = 4 };

static fixed power_of_ten(int exponent) {
    fixed power = 1;
    while (exponent-- > 0) power *= 10;
    return power;
}

fixed fixed_from(double value, bool round_up) {
    if (value < 0) return -fixed_from(-value, !round_up);
    if (!(value < 1e20)) return FIXED_MAX + 1;
    if (value == floor(value)) return (fixed)value * FIXED_ONE;
    char text[32];
    int places = 0;
    for (;; places++) {
        snprintf(text, sizeof text, "%.*e", places, value);
        if (places == 16 || strtod(text, NULL) == value) break;
    }
    fixed digits = 0;
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9') digits = digits * 10 + (*at - '0');
    int shift = (int)strtol(at + 1, NULL, 10) - places + FRACTION_DIGITS;
    if (shift >= 0) return digits * power_of_ten(shift);
    fixed divisor = power_of_ten(MIN(-shift, WHOLE_DIGITS));
    return digits / divisor + (round_up && digits % divisor);
}

/* Whether some magnitude from `low` to `high` is allowed with this sign. There is no minus zero. */
static bool allows(const number_rule *rule, bool negative, fixed low, fixed high) {
    low = MAX(low, negative ? MAX(-rule->high, 1) : rule->low);
    high = MIN(high, negative ? -rule->low : rule->high);
    return low <= high && (rule->step == 1 || high - high % rule->step >= low);
}

bool numeral_possible(const number_rule *rule) {
    return allows(rule, false, 0, FIXED_MAX) || allows(rule, true, 0, FIXED_MAX);
}

static int ends_here(const number_rule *rule, const grammar_item *item) {
    fixed value = (fixed)item->magnitude;
    return allows(rule, item->at & NEGATIVE, value, value) ? LEAF_ENDS : 0;
}

static int whole_digit(const number_rule *rule, grammar_item *item, int digit) {
    if (item->count == WHOLE_DIGITS || (item->count && !item->magnitude)) return 0;
    fixed value = (fixed)item->magnitude * 10 + digit * FIXED_ONE;
    item->magnitude = (wide)value;
    int more_digits = value ? WHOLE_DIGITS - (int)item->count - 1 : 0;
    item->count++;
    for (int more = 0; more <= more_digits; more++) {
        fixed scale = power_of_ten(more);
        if (allows(rule, item->at & NEGATIVE, value * scale, (value + FIXED_ONE) * scale - 1))
            return LEAF_GOES_ON | ends_here(rule, item);
    }
    return 0;
}

/* Whether the digits so far, with any further fraction digits, can make an allowed number. */
static bool fraction_fits(const number_rule *rule, const grammar_item *item) {
    fixed value = (fixed)item->magnitude, span = power_of_ten(FRACTION_DIGITS - (int)item->count);
    return allows(rule, item->at & NEGATIVE, value, value + span - 1);
}

static int fraction_digit(const number_rule *rule, grammar_item *item, int digit) {
    if (item->count == FRACTION_DIGITS) return 0;
    item->magnitude += (wide)(digit * power_of_ten(FRACTION_DIGITS - (int)++item->count));
    return fraction_fits(rule, item) ? LEAF_GOES_ON | ends_here(rule, item) : 0;
}

/* ---- Exponents: those that keep the digits so far within bounds form a range ---- */

static double scaled(wide magnitude, int exponent) {
    const wide half = (wide)FIXED_ONE * 10;
    char text[64];
    snprintf(text, sizeof text, "%llu%019llue%d", (unsigned long long)(magnitude / half),
             (unsigned long long)(magnitude % half), exponent - FRACTION_DIGITS);
    return strtod(text, NULL);
}

/* The least exponent that takes the magnitude above `bound`. */
static int first_above(wide magnitude, double bound) {
    int low = -MAX_EXPONENT;
    for (int high = MAX_EXPONENT + 1; low < high;) {
        int middle = low + (high - low) / 2;
        if (scaled(magnitude, middle) > bound)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static int start_exponent(const number_rule *rule, grammar_item *item) {
    bool negative = item->at & NEGATIVE;
    double least = negative ? -rule->highest : rule->lowest;
    int low = first_above(item->magnitude, nextafter(least, -INFINITY));
    int high = first_above(item->magnitude, negative ? -rule->lowest : rule->highest) - 1;
    *item = (grammar_item){.exponent = {low, high}, AFTER_E, 0, item->node, item->call};
    return low <= high ? LEAF_GOES_ON : 0;
}

static int exponent_byte(grammar_item *item, uint8_t byte) {
    bool may_sign = (item->at & PHASE) == AFTER_E;
    int low = item->exponent.low, high = item->exponent.high;
    item->at = IN_EXPONENT;
    if (may_sign && byte == '-') {
        item->exponent.low = -high;
        item->exponent.high = -low;
        return low <= 0 ? LEAF_GOES_ON : 0;
    }
    if (may_sign && byte == '+') return high >= 0 ? LEAF_GOES_ON : 0;
    if (byte < '0' || byte > '9' || item->count++ == EXPONENT_DIGITS) return 0;
    int value = item->exponent.value = item->exponent.value * 10 + (byte - '0');
    int result = value >= low && value <= high ? LEAF_ENDS : 0;
    for (int digits = (int)item->count, scale = 10; digits < EXPONENT_DIGITS; digits++, scale *= 10)
        if (value * scale <= high && (value + 1) * scale > low) result |= LEAF_GOES_ON;
    return result;
}

int numeral_cost(const grammar_item *item, uint8_t byte) {
    if (item->count && (byte == 'e' || byte == 'E')) return 1000;
    return byte >= '0' && byte <= '9' ? 10 : 0;
}

int numeral_step(const number_rule *rule, grammar_item *item, uint8_t byte) {
    uint32_t phase = item->at & PHASE;
    if (phase >= AFTER_E) return exponent_byte(item, byte);
    if (byte >= '0' && byte <= '9')
        return (phase == IN_WHOLE ? whole_digit : fraction_digit)(rule, item, byte - '0');
    if (byte == '-' && !item->at && !item->count) {
        item->at = NEGATIVE;
        return allows(rule, true, 0, FIXED_MAX) ? LEAF_GOES_ON : 0;
    }
    if (rule->integer || !item->count) return 0;
    if (byte == '.' && phase == IN_WHOLE) {
        item->at |= IN_FRACTION;
        item->count = 0;
        return fraction_fits(rule, item) ? LEAF_GOES_ON : 0;
    }
    return (byte == 'e' || byte == 'E') && rule->step == 1 ? start_exponent(rule, item) : 0;
}

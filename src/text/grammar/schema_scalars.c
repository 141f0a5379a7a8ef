/* Strings and numbers. */
#include "text/grammar/schema.h"

#include "base/numbers.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

void conditions_add(compiler *self, condition_list *list, slice pattern, bool negated) {
    if (list->count < MAX_CONDITIONS)
        list->items[list->count++] = (condition){pattern, negated};
    else
        schema_fail(self, BOUGH_UNSUPPORTED, "more than %d patterns apply to one string",
                    MAX_CONDITIONS);
}

/* An unknown format beside a pattern, as Zod writes them, is taken to be that pattern's name. */
static void add_patterns(compiler *self, const conjunction *all, condition_list *list) {
    for (int i = 0; i < all->count; i++) {
        const json *pattern = terms_get(all, i, "pattern"), *format = terms_get(all, i, "format");
        if (pattern) conditions_add(self, list, json_string(pattern), false);
        const char *known = format ? format_pattern(json_string(format).data) : "";
        if (known && *known) conditions_add(self, list, slice_of(known), false);
        if (known || terms_have(all, "pattern")) continue;
        char why[128];
        snprintf(why, sizeof why, "\"%.80s\" is unknown", json_string(format).data);
        schema_unenforced(self, "format", why);
    }
}

/* False, with the rule unchanged, if the conditions cannot be built. */
static bool set_machine(compiler *self, character_rule *rule, condition_list list,
                        bough_error *why) {
    if (!list.count) return true;
    char long_enough[32];
    snprintf(long_enough, sizeof long_enough, "^[^]{%u}", rule->least);
    if (rule->least) conditions_add(self, &list, slice_of(long_enough), false);
    const automaton *machine = grammar_automaton(self->out, list.items, list.count, why);
    if (machine) *rule = (character_rule){machine, 0, rule->most};
    return machine;
}

character_rule schema_string_rule(compiler *self, const conjunction *all,
                                  const condition_list *needed) {
    character_rule rule = {NULL, 0, GRAMMAR_UNBOUNDED};
    terms_counts(all, "minLength", "maxLength", &rule.least, &rule.most);
    condition_list wanted = *needed;
    add_patterns(self, all, &wanted);
    bough_error why;
    if (wanted.count > needed->count) {
        if (set_machine(self, &rule, wanted, &why)) return rule;
        schema_unenforced(self, terms_have(all, "pattern") ? "pattern" : "format", why.message);
    }
    if (set_machine(self, &rule, *needed, &why)) return rule;
    if (rule.least) schema_unenforced(self, "minLength", why.message);
    rule.least = 0;
    if (!set_machine(self, &rule, *needed, &why))
        schema_fail(self, BOUGH_UNSUPPORTED,
                    "an object's property names are too many or too complex");
    return rule;
}

static slice trimmed(const char *text) {
    text += strspn(text, " \t\r\n");
    size_t length = strlen(text);
    while (length && strchr(" \t\r\n", text[length - 1])) length--;
    return (slice){text, length};
}

character_rule schema_value_rule(compiler *self, const conjunction *all, value_style style) {
    condition_list needed = {0};
    buffer closing = {0};
    if (style == STYLE_BARE) regex_add_literal(&closing, trimmed(self->format->after_value));
    if (buffer_check(&closing, &self->out->error) && closing.length)
        conditions_add(self, &needed, buffer_view(&closing), true);
    character_rule rule = schema_string_rule(self, all, &needed);
    rule.quoted = style == STYLE_JSON;
    buffer_free(&closing);
    return rule;
}

grammar_block schema_string(compiler *self, character_rule rule) {
    grammar_block characters = grammar_characters(self->out, rule);
    return rule.quoted ? GRAMMAR_SEQUENCE(self->out, self->quote, characters) : characters;
}

/* ---- Numbers ---- */

/* The integer has at most 20 digits. */
static fixed exact_integer(const json *value) {
    slice digits = json_big_integer(value);
    bool negative = json_integer(value, 0) < 0;
    if (!digits.length) return negative ? (fixed)json_integer(value, 0) : json_unsigned(value);
    fixed magnitude = 0;
    for (size_t i = negative; i < digits.length; i++)
        magnitude = 10 * magnitude + (digits.data[i] - '0');
    return negative ? -magnitude : magnitude;
}

/* Raises a lower bound; with a `sign` of -1 and negated bounds, lowers an upper one. */
static void tighten(fixed *exact, double *nearest, const json *bound, int sign, bool exclusive) {
    if (!json_is_number(bound)) return;
    double value = sign * json_number(bound, 0);
    /* A JSON parser rounds to a double, so an exclusive bound must also exclude every number that
     * rounds to it. */
    if (exclusive) value = nextafter(value, INFINITY);
    fixed edge = fixed_from(value, true);
    if (json_kind_of(bound) == JSON_INTEGER && fabs(value) >= 0x1p53 && fabs(value) < 1e20)
        edge = (sign * exact_integer(bound) + exclusive) * FIXED_ONE;
    *exact = MAX(*exact, edge);
    *nearest = fmax(*nearest, value);
}

/* JSON Schema draft 4 writes an exclusive bound as a flag beside the inclusive keyword. */
static fixed bound_of(const conjunction *all, const char *inclusive, const char *exclusive,
                      int sign, double *nearest) {
    fixed exact = -FIXED_MAX;
    *nearest = -DBL_MAX;
    for (int i = 0; i < all->count; i++) {
        const json *open = terms_get(all, i, exclusive);
        tighten(&exact, nearest, terms_get(all, i, inclusive), sign, json_flag(open, false));
        tighten(&exact, nearest, open, sign, true);
    }
    *nearest *= sign;
    return sign * exact;
}

static void add_step(compiler *self, number_rule *rule, double multiple) {
    fixed step = fixed_from(multiple, true), divisor = rule->step;
    if (step <= 0) {
        schema_fail(self, BOUGH_INVALID, "\"multipleOf\" must be above 0");
        return;
    }
    for (fixed other = step; other;) {
        fixed remainder = divisor % other;
        divisor = other;
        other = remainder;
    }
    if (!step || step != fixed_from(multiple, false) || rule->step / divisor > FIXED_MAX / step)
        schema_unenforced(self, "multipleOf", "it has too many digits");
    else
        rule->step = rule->step / divisor * step;
}

number_rule schema_number_rule(compiler *self, const conjunction *all, bool integer) {
    static const char *const keywords[] = {"minimum", "exclusiveMinimum", "maximum",
                                           "exclusiveMaximum", "multipleOf"};
    for (int i = 0; i < all->count; i++)
        for (size_t j = 0; j < COUNT_OF(keywords); j++)
            if (terms_get(all, i, keywords[j])) grammar_spend(self->out, DECIMAL_STEPS);
    number_rule rule = {.step = integer ? FIXED_ONE : 1, .integer = integer};
    rule.low = bound_of(all, "minimum", "exclusiveMinimum", 1, &rule.lowest);
    rule.high = bound_of(all, "maximum", "exclusiveMaximum", -1, &rule.highest);
    if (rule.low > rule.high && rule.lowest <= rule.highest && !integer) {
        schema_unenforced(self, rule.lowest > 0 ? "minimum" : "maximum",
                          "no number with 20 digits before the point and 18 after it is in range");
        rule = (number_rule){-FIXED_MAX, FIXED_MAX, 1, -DBL_MAX, DBL_MAX};
    }
    for (int i = 0; i < all->count; i++) {
        const json *multiple = terms_get(all, i, "multipleOf");
        if (multiple) add_step(self, &rule, json_number(multiple, 0));
    }
    return rule;
}

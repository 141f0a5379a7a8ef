/* The values that "enum" and "const" list. */
#include "text/grammar/schema.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>
#include <stdio.h>

static value_list listed_by(const conjunction *all, int index) {
    const json *schema = all->terms[index].schema;
    if (all->terms[index].kind != TERM_OWN) return (value_list){0};
    if (json_has(schema, "const")) return (value_list){schema, 1, true};
    const json *values = json_get(schema, "enum");
    return (value_list){values, json_count(values)};
}

value_list values_of(const conjunction *all) {
    value_list list = {0};
    for (int i = 0; i < all->count && !list.owner; i++) list = listed_by(all, i);
    return list;
}

const json *values_at(value_list list, size_t index) {
    return list.is_const ? json_get(list.owner, "const") : json_at(list.owner, index);
}

unsigned value_type(const json *value) {
    static const unsigned types[] = {TYPE_NULL,   TYPE_BOOLEAN, TYPE_INTEGER, TYPE_FRACTION,
                                     TYPE_STRING, TYPE_ARRAY,   TYPE_OBJECT};
    double number = json_number(value, NAN);
    return number == floor(number) ? TYPE_INTEGER : types[json_kind_of(value)];
}

static bool equal(compiler *self, const json *a, const json *b) {
    if (a == b) return true;
    if (!grammar_spend(self->out,
                       4 + (json_string(a).length + json_big_integer(a).length) / BYTES_A_STEP) ||
        value_type(a) != value_type(b) || json_count(a) != json_count(b))
        return false;
    for (json_member member = {0}; json_next(a, &member);)
        if (!grammar_spend(self->out, 4 + strlen(member.key)) || !json_has(b, member.key) ||
            !equal(self, member.value, json_get(b, member.key)))
            return false;
    for (size_t i = 0; json_kind_of(a) == JSON_ARRAY && i < json_count(a); i++)
        if (!grammar_spend(self->out, 1) || !equal(self, json_at(a, i), json_at(b, i)))
            return false;
    return json_flag(a, false) == json_flag(b, false) && json_number(a, 0) == json_number(b, 0) &&
           json_integer(a, 0) == json_integer(b, 0) &&
           slice_equal(json_string(a), json_string(b)) &&
           slice_equal(json_big_integer(a), json_big_integer(b));
}

static bool includes(compiler *self, value_list list, const json *value) {
    for (size_t i = 0; i < list.count && !grammar_failed(self->out); i++)
        if (grammar_spend(self->out, 1) && equal(self, values_at(list, i), value)) return true;
    return !list.owner;
}

bool values_include(compiler *self, const conjunction *all, const json *value, value_list source) {
    for (int i = 0; i < all->count; i++) {
        const json *values = terms_get(all, i, "enum"), *schema = all->terms[i].schema;
        value_list listed = {values, json_count(values)}, constant = {schema, 1, true};
        if (values != source.owner && !includes(self, listed, value)) return false;
        grammar_spend(self->out, 4);
        if (listed_by(all, i).is_const && !includes(self, constant, value)) return false;
    }
    return true;
}

/* ---- Spelling them ---- */

/* One spelling for each value, whatever the schema wrote: 1.50 and 15e-1 are both 1.5. */
static void write_real(buffer *out, double number) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    char *comma = strchr(text, ','); /* the decimal point in some callers' locales */
    if (comma) *comma = '.';
    buffer_format(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

grammar_block schema_take_text(compiler *self, buffer *text) {
    bool ok = buffer_check(text, &self->out->error);
    grammar_block block = ok ? grammar_text(self->out, buffer_view(text)) : GRAMMAR_NOTHING;
    buffer_free(text);
    return block;
}

static bool is_container(const json *value) { return json_kind_of(value) >= JSON_ARRAY; }

/* False for a number that JSON cannot hold. */
static bool write_scalar(compiler *self, buffer *out, const json *value) {
    if (!isfinite(json_number(value, 0))) return false;
    if (json_kind_of(value) != JSON_REAL)
        json_write(out, value);
    else if (grammar_spend(self->out, DECIMAL_STEPS))
        write_real(out, json_number(value, 0));
    return true;
}

static grammar_block spell(compiler *self, const json *value) {
    grammar *out = self->out;
    buffer text = {0};
    if (!is_container(value))
        return write_scalar(self, &text, value) ? schema_take_text(self, &text) : GRAMMAR_NOTHING;
    grammar_block inside = GRAMMAR_NOTHING;
    json_member member = {0};
    for (size_t i = 0; i < json_count(value) && grammar_spend(out, 1); i++) {
        bool named = json_next(value, &member);
        grammar_block part = spell(self, named ? member.value : json_at(value, i));
        if (named) json_write_string(&text, slice_of(member.key));
        if (named) part = GRAMMAR_SEQUENCE(out, schema_take_text(self, &text), self->colon, part);
        inside = i ? GRAMMAR_SEQUENCE(out, inside, self->comma, part) : part;
    }
    return schema_brackets(self, value_type(value) == TYPE_ARRAY ? "[]" : "{}", inside,
                           !json_count(value));
}

/* ---- Checking them against the other keywords ---- */

static bool number_fits(const number_rule *rule, const json *value) {
    double number = json_number(value, 0);
    return number >= rule->lowest && number <= rule->highest &&
           (rule->step == 1 || fixed_from(number, true) % rule->step == 0);
}

static void note_structure(compiler *self, const conjunction *all) {
    static const char *const keywords[] = {
        "properties",        "required",      "additionalProperties",
        "patternProperties", "propertyNames", "minProperties",
        "maxProperties",     "items",         "prefixItems",
        "minItems",          "maxItems",      "uniqueItems"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (terms_have(all, keywords[i]))
            schema_unenforced(self, keywords[i],
                              "it applies to the values of \"enum\" or \"const\"");
}

/* The values that fit. Scalars become one trie, and each array or object a block beside it. */
typedef struct {
    buffer spellings; /* of the scalars, end to end */
    trie_entry *scalars;
    grammar_block *blocks;
    size_t scalar_count, block_count;
} value_choice;

static void add_value(compiler *self, value_choice *choice, const json *value, value_style style) {
    bool is_string = json_kind_of(value) == JSON_STRING;
    slice label = schema_type_label(self, style, is_string);
    if (is_container(value)) {
        grammar_block block = spell(self, value);
        if (label.length)
            block = GRAMMAR_SEQUENCE(self->out, grammar_text(self->out, label), block);
        choice->blocks[choice->block_count++] = block;
        return;
    }
    size_t start = choice->spellings.length;
    buffer_add(&choice->spellings, label.data, label.length);
    if (style == STYLE_BARE && is_string) {
        buffer_add(&choice->spellings, json_string(value).data, json_string(value).length);
    } else if (!write_scalar(self, &choice->spellings, value)) {
        buffer_truncate(&choice->spellings, start);
        return;
    }
    choice->scalars[choice->scalar_count++] =
        (trie_entry){.text.length = choice->spellings.length - start, .then = GRAMMAR_EMPTY};
}

static grammar_block join_values(grammar *out, value_choice *choice) {
    if (!choice->scalars || !choice->blocks || grammar_failed(out) ||
        !buffer_check(&choice->spellings, &out->error))
        return GRAMMAR_NOTHING;
    const char *spelling = buffer_view(&choice->spellings).data;
    for (size_t i = 0; i < choice->scalar_count; i++) {
        choice->scalars[i].text.data = spelling;
        spelling += choice->scalars[i].text.length;
    }
    if (choice->scalar_count)
        choice->blocks[choice->block_count++] =
            grammar_trie(out, choice->scalars, choice->scalar_count);
    return grammar_choice(out, choice->blocks, choice->block_count);
}

grammar_block schema_values(compiler *self, const conjunction *all, unsigned types,
                            value_style style) {
    grammar *out = self->out;
    value_list list = values_of(all);
    character_rule strings = {0};
    if (types & TYPE_STRING) strings = schema_value_rule(self, all, style);
    number_rule numbers = schema_number_rule(self, all, false);
    value_choice choice = {.scalars = NEW_ARRAY(trie_entry, list.count, &out->error),
                           .blocks = NEW_ARRAY(grammar_block, list.count, &out->error)};
    for (size_t i = 0; choice.scalars && choice.blocks && i < list.count; i++) {
        const json *value = values_at(list, i);
        unsigned type = value_type(value);
        slice text = json_string(value);
        size_t steps = json_kind_of(value) == JSON_REAL
                           ? DECIMAL_STEPS
                           : 8 + text.length + json_big_integer(value).length;
        if (!grammar_spend(out, steps)) break;
        if (!(type & types) || !values_include(self, all, value, list) ||
            (type == TYPE_STRING && !characters_allow(strings, text)) ||
            ((type & TYPE_NUMBER) && !number_fits(&numbers, value)))
            continue;
        if (is_container(value)) note_structure(self, all);
        add_value(self, &choice, value, style);
    }
    grammar_block block = join_values(out, &choice);
    buffer_free(&choice.spellings);
    free(choice.scalars);
    free(choice.blocks);
    return block;
}

/* Tries to prove that a oneOf's schemas are disjoint, so that it means the same as anyOf. They may
 * differ in type, in their listed values, or in a required property. */
#include "text/grammar/schema.h"

enum { MAX_OVERLAP_DEPTH = 8 };

const json *schema_tag(const json *schema) {
    const json *name = json_get(json_get(schema, "discriminator"), "propertyName");
    return json_kind_of(name) == JSON_STRING ? name : NULL;
}

static bool apart(compiler *self, const conjunction *a, const conjunction *b, int depth);

static void add_property(compiler *self, conjunction *value, const conjunction *all,
                         const char *name) {
    for (int i = 0; i < all->count; i++) {
        const json *listed = json_get(terms_get(all, i, "properties"), name);
        bool is_additional = !listed && !terms_get(all, i, "patternProperties");
        terms_add(self, value, is_additional ? terms_get(all, i, "additionalProperties") : listed);
    }
}

static bool apart_at(compiler *self, const conjunction *a, const conjunction *b, const json *name,
                     int depth) {
    conjunction in_a = {0}, in_b = {0};
    size_t lookups = (size_t)a->count + (size_t)b->count;
    if (!name || !grammar_spend(self->out, lookups * (4 + json_string(name).length))) return false;
    add_property(self, &in_a, a, json_string(name).data);
    add_property(self, &in_b, b, json_string(name).data);
    return apart(self, &in_a, &in_b, depth + 1);
}

/* Whether a property that `a` requires tells `a` and `b` apart. */
static bool objects_apart(compiler *self, const conjunction *a, const conjunction *b, int depth) {
    for (int i = 0; i < a->count; i++) {
        const json *required = terms_get(a, i, "required");
        if (a->terms[i].kind == TERM_TAGGED &&
            apart_at(self, a, b, schema_tag(a->terms[i].schema), depth))
            return true;
        for (size_t j = 0; j < json_count(required) && !grammar_failed(self->out); j++)
            if (apart_at(self, a, b, json_at(required, j), depth)) return true;
    }
    return false;
}

/* Whether `a` lists its values, and `b` allows none of them. */
static bool values_apart(compiler *self, const conjunction *a, const conjunction *b,
                         unsigned types) {
    value_list list = values_of(a);
    for (size_t i = 0; i < list.count && grammar_spend(self->out, 1); i++) {
        const json *value = values_at(list, i);
        if ((value_type(value) & types) && values_include(self, b, value, list)) return false;
    }
    return list.owner;
}

/* Whether each alternative of `a` is disjoint from `b`. It splits the first term of `a` that has
 * alternatives. */
static bool branches_apart(compiler *self, const conjunction *a, const conjunction *b, int depth) {
    conjunction rest = {0};
    const json *list = NULL;
    for (int i = 0; i < a->count; i++) {
        term_kind kind = a->terms[i].kind;
        if (!list && (kind == TERM_ANY_OF || kind == TERM_ONE_OF))
            list = json_get(a->terms[i].schema, kind == TERM_ANY_OF ? "anyOf" : "oneOf");
        else
            terms_push(self, &rest, a->terms[i]);
    }
    for (size_t i = 0; i < json_count(list); i++) {
        conjunction branch = rest;
        terms_add(self, &branch, json_at(list, i));
        if (!apart(self, &branch, b, depth + 1)) return false;
    }
    return list;
}

static bool apart(compiler *self, const conjunction *a, const conjunction *b, int depth) {
    if (!grammar_spend(self->out, 4 * (size_t)(a->count + b->count))) return false;
    unsigned types = terms_types(self, a) & terms_types(self, b);
    if (!types) return true;
    if (depth > MAX_OVERLAP_DEPTH || !grammar_spend(self->out, 32)) return false;
    return values_apart(self, a, b, types) || values_apart(self, b, a, types) ||
           branches_apart(self, a, b, depth) || branches_apart(self, b, a, depth) ||
           (types == TYPE_OBJECT &&
            (objects_apart(self, a, b, depth) || objects_apart(self, b, a, depth)));
}

bool schema_alternatives_apart(compiler *self, const json *schema, const conjunction *beside) {
    const json *list = json_get(schema, "oneOf");
    /* The discriminator goes first, as the likeliest difference. */
    conjunction shared = {0};
    if (schema_tag(schema)) terms_push(self, &shared, (term){schema, TERM_TAGGED});
    for (int i = 0; i < beside->count; i++) terms_push(self, &shared, beside->terms[i]);
    for (size_t i = 0; i < json_count(list); i++) {
        conjunction a = shared;
        terms_add(self, &a, json_at(list, i));
        for (size_t j = 0; j < i; j++) {
            conjunction b = shared;
            terms_add(self, &b, json_at(list, j));
            if (!apart(self, &a, &b, 0)) return false;
        }
    }
    return true;
}

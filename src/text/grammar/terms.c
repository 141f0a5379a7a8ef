/* Reading schemas into terms: checking their keywords, and following $ref and allOf. */
#include "text/grammar/schema.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>

enum {
    A_FLAG = 1 << JSON_BOOL,
    A_NUMBER = 1 << JSON_INTEGER | 1 << JSON_REAL,
    A_STRING = 1 << JSON_STRING,
    A_LIST = 1 << JSON_ARRAY,
    A_MAP = 1 << JSON_OBJECT,
    A_SCHEMA = A_FLAG | A_MAP,
    ANYTHING = 127,
    A_COUNT = 128 | A_NUMBER,
};

typedef enum { OWN, COMBINING, UNENFORCED } keyword_role;

/* Any other keyword is an annotation. */
static const struct {
    const char *name;
    unsigned kinds;
    keyword_role role;
} KEYWORDS[] = {
    {"type", A_STRING | A_LIST},
    {"properties", A_MAP},
    {"required", A_LIST},
    {"additionalProperties", A_SCHEMA},
    {"patternProperties", A_MAP},
    {"propertyNames", A_SCHEMA},
    {"minProperties", A_COUNT},
    {"maxProperties", A_COUNT},
    {"items", A_SCHEMA | A_LIST},
    {"prefixItems", A_LIST},
    {"additionalItems", A_SCHEMA},
    {"minItems", A_COUNT},
    {"maxItems", A_COUNT},
    {"uniqueItems", A_FLAG},
    {"enum", A_LIST},
    {"const", ANYTHING},
    {"minLength", A_COUNT},
    {"maxLength", A_COUNT},
    {"pattern", A_STRING},
    {"format", A_STRING},
    {"minimum", A_NUMBER},
    {"maximum", A_NUMBER},
    {"exclusiveMinimum", A_NUMBER | A_FLAG},
    {"exclusiveMaximum", A_NUMBER | A_FLAG},
    {"multipleOf", A_NUMBER},
    {"$ref", A_STRING, COMBINING},
    {"allOf", A_LIST, COMBINING},
    {"anyOf", A_LIST, COMBINING},
    {"oneOf", A_LIST, COMBINING},
    {"not", A_SCHEMA, COMBINING},
    {"if", ANYTHING, UNENFORCED},
    {"contains", ANYTHING, UNENFORCED},
    {"dependencies", ANYTHING, UNENFORCED},
    {"dependentRequired", ANYTHING, UNENFORCED},
    {"dependentSchemas", ANYTHING, UNENFORCED},
    {"unevaluatedItems", ANYTHING, UNENFORCED},
    {"unevaluatedProperties", ANYTHING, UNENFORCED},
    {"$dynamicRef", ANYTHING, UNENFORCED},
    {"$recursiveRef", ANYTHING, UNENFORCED},
};

static void check_value(compiler *self, json_member member, unsigned kinds) {
    double number = json_number(member.value, 0);
    if (!(kinds >> json_kind_of(member.value) & 1))
        schema_fail(self, BOUGH_INVALID, "\"%s\" cannot be %s", member.key,
                    json_kind_name(member.value));
    else if (!isfinite(number) || (kinds == A_COUNT && (number < 0 || number != floor(number))))
        schema_fail(self, BOUGH_INVALID, "\"%s\" cannot be %g", member.key, number);
}

/* Returns whether the schema has keywords of its own. Some clients write null for "absent". */
static bool check_keywords(compiler *self, const json *schema) {
    bool has_own = false;
    grammar_spend(self->out, 32 * json_count(schema));
    for (json_member member = {0}; json_next(schema, &member);)
        for (size_t i = 0; i < COUNT_OF(KEYWORDS); i++) {
            if (strcmp(member.key, KEYWORDS[i].name) != 0) continue;
            if (member.value) check_value(self, member, KEYWORDS[i].kinds);
            if (KEYWORDS[i].role == UNENFORCED) schema_unenforced(self, member.key, NULL);
            has_own |= KEYWORDS[i].role == OWN;
            break;
        }
    return has_own;
}

/* ---- References: JSON pointers in a URI's fragment ---- */

/* Undoes the escapes of one step in place, and returns the next step or NULL. */
static char *cut_step(char *step) {
    char *next = strchr(step, '/'), *out = step;
    if (next) *next++ = 0;
    for (const char *at = step; *at; at++) {
        if (at[0] == '%' && hex_digit(at[1]) >= 0 && hex_digit(at[2]) >= 0) {
            *out++ = (char)(16 * hex_digit(at[1]) + hex_digit(at[2]));
            at += 2;
        } else if (at[0] == '~' && (at[1] == '0' || at[1] == '1')) {
            *out++ = *++at == '0' ? '~' : '/';
        } else {
            *out++ = *at;
        }
    }
    *out = 0;
    return next;
}

static const json *resolve(compiler *self, slice reference) {
    if (slice_is(reference, "#")) return self->root;
    if (!slice_starts_with(reference, "#/")) {
        schema_fail(
            self, BOUGH_UNSUPPORTED,
            "\"$ref\" must point into the schema, as \"#/$defs/Name\" does, not to \"%.100s\"",
            reference.data);
        return NULL;
    }
    if (!grammar_spend(self->out, reference.length)) return NULL;
    char *path = memory_text(reference.data, reference.length, &self->out->error);
    const json *target = path ? self->root : NULL;
    for (char *step = path ? path + 2 : NULL, *next; step; step = next) {
        next = cut_step(step);
        char *end;
        unsigned long index = strtoul(step, &end, 10);
        bool indexes = json_kind_of(target) == JSON_ARRAY && *step && !*end;
        target = indexes ? json_at(target, index) : json_get(target, step);
    }
    free(path);
    if (!target)
        schema_fail(self, BOUGH_INVALID, "\"$ref\" points to \"%.100s\", which does not exist",
                    reference.data);
    return target;
}

/* ---- Terms ---- */

void terms_push(compiler *self, conjunction *all, term added) {
    for (int i = 0; i < all->count; i++)
        if (all->terms[i].schema == added.schema && all->terms[i].kind == added.kind) return;
    if (all->count < MAX_TERMS)
        all->terms[all->count++] = added;
    else
        schema_fail(self, BOUGH_UNSUPPORTED, "more than %d schemas apply to one value", MAX_TERMS);
}

static void add_negation(compiler *self, conjunction *all, const json *negated) {
    if (!negated || !json_flag(negated, true)) return;
    if (json_count(negated))
        schema_unenforced(self, "not", NULL);
    else
        all->never = true;
}

static void add(compiler *self, conjunction *all, const json *schema, int hops, bool may_be_null) {
    if (!grammar_spend(self->out, 8) || !schema) return;
    if (json_kind_of(schema) == JSON_BOOL) {
        all->never |= !json_flag(schema, true);
    } else if (json_kind_of(schema) != JSON_OBJECT) {
        schema_fail(self, BOUGH_INVALID, "a schema must be an object or a boolean, not %s",
                    json_kind_name(schema));
    } else if (hops > MAX_SCHEMA_HOPS) {
        schema_fail(self, BOUGH_INVALID,
                    "\"$ref\" and \"allOf\" form a loop, or a chain of over %d", MAX_SCHEMA_HOPS);
    } else if (may_be_null && json_flag(json_get(schema, "nullable"), false)) {
        terms_push(self, all, (term){schema, TERM_NULLABLE});
    } else {
        bool has_own = check_keywords(self, schema);
        const json *reference = json_get(schema, "$ref"), *parts = json_get(schema, "allOf");
        if (reference) add(self, all, resolve(self, json_string(reference)), hops + 1, true);
        for (size_t i = 0; i < json_count(parts) && !grammar_failed(self->out); i++)
            add(self, all, json_at(parts, i), hops + 1, true);
        if (has_own) terms_push(self, all, (term){schema, TERM_OWN});
        if (json_get(schema, "anyOf")) terms_push(self, all, (term){schema, TERM_ANY_OF});
        if (json_get(schema, "oneOf")) terms_push(self, all, (term){schema, TERM_ONE_OF});
        add_negation(self, all, json_get(schema, "not"));
    }
}

void terms_add(compiler *self, conjunction *all, const json *schema) {
    add(self, all, schema, 0, true);
}

void terms_add_non_null(compiler *self, conjunction *all, const json *schema) {
    add(self, all, schema, 0, false);
}

const json *terms_get(const conjunction *all, int index, const char *keyword) {
    return all->terms[index].kind == TERM_OWN ? json_get(all->terms[index].schema, keyword) : NULL;
}

bool terms_have(const conjunction *all, const char *keyword) {
    for (int i = 0; i < all->count; i++)
        if (terms_get(all, i, keyword)) return true;
    return false;
}

void terms_counts(const conjunction *all, const char *least_keyword, const char *most_keyword,
                  uint32_t *least, uint32_t *most) {
    for (int i = 0; i < all->count; i++) {
        double low = json_number(terms_get(all, i, least_keyword), 0);
        double high = json_number(terms_get(all, i, most_keyword), INFINITY);
        if (low > *least) *least = (uint32_t)fmin(low, GRAMMAR_UNBOUNDED);
        if (high < *most) *most = (uint32_t)fmax(high, 0);
    }
}

static unsigned type_named(compiler *self, const json *name) {
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_is(json_string(name), names[i]))
            return 1 << i == TYPE_FRACTION ? TYPE_NUMBER : 1U << i;
    schema_fail(self, BOUGH_INVALID, "\"type\" cannot be \"%.100s\"", json_string(name).data);
    return 0;
}

unsigned terms_types(compiler *self, const conjunction *all) {
    unsigned types = all->never ? 0 : TYPE_ANY;
    for (int i = 0; i < all->count; i++) {
        const json *type = terms_get(all, i, "type");
        if (all->terms[i].kind == TERM_NULL) types &= TYPE_NULL;
        if (!type) continue;
        unsigned named = json_kind_of(type) == JSON_ARRAY ? 0 : type_named(self, type);
        for (size_t j = 0; j < json_count(type) && grammar_spend(self->out, 1); j++)
            named |= type_named(self, json_at(type, j));
        types &= named;
    }
    return types;
}

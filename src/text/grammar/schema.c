#include "text/grammar/schema.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>

enum { BUCKETS = 1 << 12, MAX_SCHEMA_VALUES = 1000000 };

struct schema_job {
    size_t first_term;
    int term_count;
    value_style style;
    const char *where;
    grammar_block block;
    uint32_t next; /* in its bucket: one more than an index */
};

void schema_fail(compiler *self, bough_status status, const char *format, ...) {
    if (grammar_failed(self->out)) return;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(&self->out->error, status, "%s", message);
    if (self->where) error_prefix(&self->out->error, "property \"%.100s\"", self->where);
}

void schema_unenforced(compiler *self, const char *keyword, const char *why) {
    if (self->strict)
        schema_fail(self, BOUGH_UNSUPPORTED,
                    "\"%s\" cannot be enforced%s%s; drop it, or turn strict off", keyword,
                    why ? ": " : "", why ? why : "");
}

/* ---- The queue ---- */

static bool is_job_for(const compiler *self, const schema_job *job, const conjunction *all) {
    for (int i = 0; i < job->term_count && i < all->count; i++) {
        const term *known = &self->terms[job->first_term + (size_t)i];
        if (known->schema != all->terms[i].schema || known->kind != all->terms[i].kind)
            return false;
    }
    return job->term_count == all->count;
}

grammar_block schema_block(compiler *self, const conjunction *all, value_style style,
                           const char *where) {
    if (all->never || !grammar_spend(self->out, 8)) return GRAMMAR_NOTHING;
    uint64_t hash = 0;
    for (int i = 0; i < all->count; i++)
        hash = (hash + (uintptr_t)all->terms[i].schema + all->terms[i].kind) * 0x9E3779B97F4A7C15;
    uint32_t *bucket = &self->buckets[(hash >> 40) % BUCKETS];
    for (uint32_t at = *bucket; at; at = self->jobs[at - 1].next)
        if (self->jobs[at - 1].style == style && is_job_for(self, &self->jobs[at - 1], all))
            return self->jobs[at - 1].block;
    if (self->job_count == MAX_SUBSCHEMAS)
        schema_fail(self, BOUGH_UNSUPPORTED,
                    "the schema is too complex: it expands to more than %d subschemas",
                    MAX_SUBSCHEMAS);
    grammar_block block = grammar_forward(self->out);
    if (!block || !GROW(self->jobs, self->job_capacity, self->job_count + 1, &self->out->error) ||
        !GROW(self->terms, self->term_capacity, self->term_count + MAX_TERMS, &self->out->error))
        return GRAMMAR_NOTHING;
    self->jobs[self->job_count++] =
        (schema_job){self->term_count, all->count, style, where, block, *bucket};
    *bucket = (uint32_t)self->job_count;
    for (int i = 0; i < all->count; i++) self->terms[self->term_count++] = all->terms[i];
    return block;
}

/* ---- Arrays ---- */

grammar_block schema_brackets(compiler *self, const char *pair, grammar_block inside,
                              bool may_be_empty) {
    grammar *out = self->out;
    inside = grammar_repeat(out, GRAMMAR_SEQUENCE(out, inside, self->space), !may_be_empty, 1);
    grammar_block open = grammar_text(out, (slice){pair, 1});
    return GRAMMAR_SEQUENCE(out, open, self->space, inside,
                            grammar_text(out, (slice){pair + 1, 1}));
}

/* Older drafts of JSON Schema write a tuple as "items" and "additionalItems". */
static const json *tuple_of(const conjunction *all, int index, const json **rest) {
    const json *items = terms_get(all, index, "items");
    bool is_old = json_kind_of(items) == JSON_ARRAY;
    *rest = is_old ? terms_get(all, index, "additionalItems") : items;
    return is_old ? items : terms_get(all, index, "prefixItems");
}

static grammar_block item_at(compiler *self, const conjunction *all, size_t place) {
    conjunction item = {0};
    for (int i = 0; i < all->count; i++) {
        const json *rest, *tuple = tuple_of(all, i, &rest);
        terms_add(self, &item, place < json_count(tuple) ? json_at(tuple, place) : rest);
    }
    grammar_block block = schema_block(self, &item, STYLE_JSON, self->where);
    return place ? GRAMMAR_SEQUENCE(self->out, self->comma, block) : block;
}

static grammar_block array(compiler *self, const conjunction *all) {
    grammar *out = self->out;
    uint32_t least = 0, most = GRAMMAR_UNBOUNDED, head = 1;
    terms_counts(all, "minItems", "maxItems", &least, &most);
    if (least > most) return GRAMMAR_NOTHING;
    if (!most) return schema_brackets(self, "[]", GRAMMAR_NOTHING, true);
    for (int i = 0; i < all->count; i++) {
        const json *rest, *tuple = tuple_of(all, i, &rest);
        head = MAX(head, (uint32_t)json_count(tuple));
        if (most > 1 && json_flag(terms_get(all, i, "uniqueItems"), false))
            schema_unenforced(self, "uniqueItems", NULL);
    }
    head = MIN(head, most);
    /* From the back: each of the first items is followed by the others, or may be the last. */
    grammar_block tail = GRAMMAR_EMPTY;
    if (most > head)
        tail = grammar_repeat(out, item_at(self, all, head), (int)(MAX(least, head) - head),
                              (int)(most == GRAMMAR_UNBOUNDED ? most : most - head));
    for (uint32_t place = head; place-- > 0 && !grammar_failed(out);) {
        tail = GRAMMAR_SEQUENCE(out, item_at(self, all, place), tail);
        if (place && place >= least) tail = grammar_repeat(out, tail, 0, 1);
    }
    return schema_brackets(self, "[]", tail, !least);
}

/* ---- One conjunction ---- */

static grammar_block alternatives(compiler *self, const conjunction *all, int index,
                                  value_style style) {
    const json *schema = all->terms[index].schema;
    term_kind kind = all->terms[index].kind;
    conjunction rest = {0};
    for (int i = 0; i < all->count; i++)
        if (i != index) terms_push(self, &rest, all->terms[i]);
    if (kind == TERM_ONE_OF && schema_tag(schema))
        terms_push(self, &rest, (term){schema, TERM_TAGGED});
    if (kind == TERM_ONE_OF && self->strict && !schema_alternatives_apart(self, schema, &rest))
        schema_unenforced(self, "oneOf", "a value might satisfy two of its schemas");
    const json *list = json_get(schema, kind == TERM_ONE_OF ? "oneOf" : "anyOf");
    size_t count = kind == TERM_NULLABLE ? 2 : json_count(list);
    grammar_block *blocks = NEW_ARRAY(grammar_block, count, &self->out->error);
    if (!blocks) return GRAMMAR_NOTHING;
    for (size_t i = 0; i < count; i++) {
        conjunction branch = rest;
        if (kind != TERM_NULLABLE)
            terms_add(self, &branch, json_at(list, i));
        else if (i)
            terms_push(self, &branch, (term){NULL, TERM_NULL});
        else
            terms_add_non_null(self, &branch, schema);
        blocks[i] = schema_block(self, &branch, style, self->where);
    }
    grammar_block choice = grammar_choice(self->out, blocks, count);
    free(blocks);
    return choice;
}

/* A schema that has an object's or an array's keywords, but names no type, is taken to mean that
 * type. */
static unsigned meant_types(compiler *self, const conjunction *all) {
    unsigned types = terms_types(self, all), described = 0;
    if (terms_have(all, "properties") || terms_have(all, "required")) described |= TYPE_OBJECT;
    if (terms_have(all, "items") || terms_have(all, "prefixItems")) described |= TYPE_ARRAY;
    return types == TYPE_ANY && described ? described : types;
}

slice schema_type_label(const compiler *self, value_style style, bool is_string) {
    const char *label = style != STYLE_BARE ? NULL
                        : is_string         ? self->format->before_string
                                            : self->format->before_other;
    return slice_of(label ? label : "");
}

static grammar_block compile(compiler *self, const conjunction *all, value_style style) {
    grammar *out = self->out;
    for (int i = 0; i < all->count; i++) {
        if (all->terms[i].kind >= TERM_ANY_OF) return alternatives(self, all, i, style);
        grammar_spend(out, 32 + json_count(all->terms[i].schema));
    }
    unsigned types = meant_types(self, all);
    if (style == STYLE_PARAMETERS) {
        if (values_of(all).owner)
            schema_unenforced(self, "enum", "it lists whole sets of arguments");
        return types & TYPE_OBJECT ? schema_object(self, all, style) : GRAMMAR_NOTHING;
    }
    if (values_of(all).owner) return schema_values(self, all, terms_types(self, all), style);
    grammar_block blocks[7];
    size_t count = 0;
    if (types & TYPE_NULL) blocks[count++] = grammar_text(out, slice_of("null"));
    if (types & TYPE_BOOLEAN) blocks[count++] = grammar_text(out, slice_of("true"));
    if (types & TYPE_BOOLEAN) blocks[count++] = grammar_text(out, slice_of("false"));
    if (types & TYPE_NUMBER) {
        number_rule rule = schema_number_rule(self, all, !(types & TYPE_FRACTION));
        blocks[count++] = grammar_number(out, &rule);
    }
    size_t string_place = types & TYPE_STRING ? count : SIZE_MAX;
    if (types & TYPE_STRING)
        blocks[count++] = schema_string(self, schema_value_rule(self, all, style));
    if (types & TYPE_ARRAY) blocks[count++] = array(self, all);
    if (types & TYPE_OBJECT) blocks[count++] = schema_object(self, all, STYLE_JSON);
    for (size_t i = 0; i < count; i++) {
        slice label = schema_type_label(self, style, i == string_place);
        if (label.length) blocks[i] = GRAMMAR_SEQUENCE(out, grammar_text(out, label), blocks[i]);
    }
    return grammar_choice(out, blocks, count);
}

/* ---- The blocks ---- */

static grammar_block compile_all(grammar *out, const json *schema, bool strict,
                                 const parameter_format *format) {
    compiler self = {out, schema, strict, format, .space = grammar_space(out)};
    self.comma = GRAMMAR_SEQUENCE(out, grammar_text(out, slice_of(",")), self.space);
    self.colon = GRAMMAR_SEQUENCE(out, grammar_text(out, slice_of(":")), self.space);
    self.quote = grammar_text(out, slice_of("\""));
    self.buckets = NEW_ARRAY(uint32_t, BUCKETS, &out->error);
    if (!self.buckets) return GRAMMAR_NOTHING;
    conjunction all = {0};
    terms_add(&self, &all, schema);
    grammar_block root = schema_block(&self, &all, format ? STYLE_PARAMETERS : STYLE_JSON, NULL);
    for (size_t i = 0; i < self.job_count && !grammar_failed(out); i++) {
        schema_job job = self.jobs[i];
        all.count = job.term_count;
        memcpy(all.terms, self.terms + job.first_term, (size_t)all.count * sizeof *all.terms);
        self.where = job.where;
        grammar_define(out, job.block, compile(&self, &all, job.style));
    }
    free(self.buckets);
    free(self.terms);
    free(self.jobs);
    return root;
}

grammar_block grammar_json(grammar *self, const json *schema, bool strict) {
    return compile_all(self, schema, strict, NULL);
}

grammar_block grammar_parameters(grammar *self, const json *schema, bool strict,
                                 const parameter_format *format) {
    return compile_all(self, schema, strict, format);
}

static grammar_block from_text(grammar *self, slice text, bool strict) {
    json *schema;
    if (grammar_failed(self) || !json_parse(text, MAX_SCHEMA_VALUES, &schema, &self->error))
        return GRAMMAR_NOTHING;
    grammar_block block = grammar_json(self, schema, strict);
    json_free(schema);
    return block;
}

grammar_block grammar_json_object(grammar *self) {
    return from_text(self, slice_of("{\"type\": \"object\"}"), true);
}

bough_grammar *bough_grammar_from_schema(const char *schema, size_t length, bool strict,
                                         bough_error *error) {
    grammar *self = grammar_new(error);
    if (!self) return NULL;
    grammar_block value = from_text(self, (slice){schema, length}, strict);
    if (grammar_finish(self, GRAMMAR_SEQUENCE(self, grammar_space(self), value), error))
        return self;
    bough_grammar_free(self);
    return NULL;
}

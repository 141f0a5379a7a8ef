/* The internals of the JSON Schema compiler.
 *
 * What a value must satisfy is a conjunction of terms. $ref and allOf only add terms; a term with
 * alternatives makes a choice between conjunctions. Each distinct conjunction is compiled once,
 * from a queue, so a recursive schema causes no recursion here. */
#pragma once

#include "text/grammar/nodes.h"

enum { MAX_TERMS = 32, MAX_SCHEMA_HOPS = 64, MAX_SUBSCHEMAS = 100000 };

typedef enum {
    TERM_OWN,    /* the schema's keywords, less those that combine schemas */
    TERM_TAGGED, /* the property that its discriminator names is required */
    TERM_NULL,
    TERM_ANY_OF, /* these three have alternatives */
    TERM_ONE_OF,
    TERM_NULLABLE,
} term_kind;

typedef struct {
    const json *schema;
    term_kind kind;
} term;

typedef struct {
    term terms[MAX_TERMS];
    int count;
    bool never;
} conjunction;

typedef enum {
    STYLE_JSON,
    STYLE_PARAMETERS, /* see grammar_parameters */
    STYLE_BARE,       /* a parameter's value */
} value_style;

enum {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8,
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = 127,
};

typedef struct schema_job schema_job;

typedef struct {
    grammar *out;
    const json *root;
    bool strict;
    const parameter_format *format;
    const char *where; /* the nearest property's name, for messages; may be NULL */
    grammar_block space, comma, colon, quote;

    schema_job *jobs;
    size_t job_count, job_capacity;
    term *terms;
    size_t term_count, term_capacity;
    uint32_t *buckets;
} compiler;

/* ---- schema.c ---- */

/* The block of the values that satisfy all the terms; it is defined later. */
grammar_block schema_block(compiler *self, const conjunction *all, value_style style,
                           const char *where);
void schema_fail(compiler *self, bough_status status, const char *format, ...) PRINTF_LIKE(3);
/* Notes a keyword that cannot be enforced, which is a failure in strict mode. `why` may be NULL. */
void schema_unenforced(compiler *self, const char *keyword, const char *why);
/* The text that states a value's type before it, which most formats leave empty. */
slice schema_type_label(const compiler *self, value_style style, bool is_string);
/* OPEN space INSIDE space CLOSE, or if it may be empty, OPEN space CLOSE. */
grammar_block schema_brackets(compiler *self, const char *pair, grammar_block inside,
                              bool may_be_empty);

/* ---- terms.c ---- */

/* NULL adds nothing. */
void terms_add(compiler *self, conjunction *all, const json *schema);
/* The same, but "nullable" does not count. */
void terms_add_non_null(compiler *self, conjunction *all, const json *schema);
void terms_push(compiler *self, conjunction *all, term added);
/* The keyword's value in term `index`; NULL if it has none, or is no TERM_OWN. */
const json *terms_get(const conjunction *all, int index, const char *keyword);
bool terms_have(const conjunction *all, const char *keyword);
/* Narrows *least and *most by two keywords that hold counts. */
void terms_counts(const conjunction *all, const char *least_keyword, const char *most_keyword,
                  uint32_t *least, uint32_t *most);
/* TYPE_ flags. */
unsigned terms_types(compiler *self, const conjunction *all);

/* ---- schema_values.c: enum and const ---- */

typedef struct {
    const json *owner; /* the array, or the schema that has "const"; NULL if there is neither */
    size_t count;
    bool is_const;
} value_list;

value_list values_of(const conjunction *all);
const json *values_at(value_list list, size_t index);
/* Whether every term that lists values has this one, which is known to be in `source`. */
bool values_include(compiler *self, const conjunction *all, const json *value, value_list source);
/* Empties the buffer into a block. */
grammar_block schema_take_text(compiler *self, buffer *text);
unsigned value_type(const json *value);
grammar_block schema_values(compiler *self, const conjunction *all, unsigned types,
                            value_style style);

/* ---- schema_scalars.c ---- */

enum { MAX_CONDITIONS = 3 * MAX_TERMS };

/* Start from {0}. A string's conditions, as they are gathered; the patterns are borrowed. */
typedef struct {
    condition items[MAX_CONDITIONS];
    size_t count;
} condition_list;

void conditions_add(compiler *self, condition_list *list, slice pattern, bool negated);
/* Adds the terms' patterns and formats to `needed`. Any that cannot be compiled goes to
 * schema_unenforced. */
character_rule schema_string_rule(compiler *self, const conjunction *all,
                                  const condition_list *needed);
/* The same for a value in this style. */
character_rule schema_value_rule(compiler *self, const conjunction *all, value_style style);
/* A quoted rule's block starts with the quote. */
grammar_block schema_string(compiler *self, character_rule rule);
number_rule schema_number_rule(compiler *self, const conjunction *all, bool integer);

/* ---- formats.c ---- */

/* A pattern for some of the format's strings; "" if it allows any string; NULL if unknown. */
const char *format_pattern(const char *name);

/* ---- schema_objects.c, overlap.c ---- */

grammar_block schema_object(compiler *self, const conjunction *all, value_style style);
/* The name of the property that tells the alternatives apart, if the schema has a discriminator. */
const json *schema_tag(const json *schema);
/* Whether it can be shown that no value satisfies two of the schema's oneOf. */
bool schema_alternatives_apart(compiler *self, const json *schema, const conjunction *beside);

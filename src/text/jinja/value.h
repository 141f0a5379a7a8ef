/* The values that a template works on, with Python's behaviour. They live in a run's memory.
 *
 * A value is marked "plain" if it came from the user's data, so that special tokens in it stay
 * ordinary text. A string has the mark for each byte. Any other value has one mark, and passes it
 * to the text that it prints as. */
#pragma once

#include "base/json.h"
#include "text/jinja/run.h"

typedef enum {
    KIND_MISSING, /* an argument that was not given; templates never see it */
    KIND_NONE,
    KIND_BOOL,
    KIND_INTEGER,
    KIND_REAL,
    KIND_UNDEFINED,
    KIND_STRING,
    KIND_LIST, /* from here to KIND_GENERATOR, the payload is a list */
    KIND_TUPLE,
    KIND_RANGE,
    KIND_KEYS,
    KIND_VALUES,
    KIND_ITEMS,
    KIND_GENERATOR,
    KIND_DICT,
    KIND_NAMESPACE,
    KIND_LOOP,
    KIND_MACRO,
    KIND_FUNCTION,
    KIND_HUGE, /* an integer past int64_t, from JSON: its digits can only be printed */
} value_kind;

/* Immutable, valid UTF-8. */
typedef struct {
    const char *data;
    const uint8_t *marks; /* a plain mark for each byte, or NULL if all are `plain` */
    uint32_t length, characters;
    room *home;
    bool plain;
    bool markup; /* went through |safe or |escape, so that + escapes the other side */
} string;

typedef struct list list;
typedef struct dict dict;

typedef struct {
    uint8_t kind;
    bool plain;
    bool forbidden; /* undefined because it names a method that changes its object */
    union {
        int64_t integer; /* booleans too */
        double real;
        const string *string; /* for an undefined value, its name or NULL */
        list *list;
        dict *dict;
        struct loop *loop;
        const struct closure *macro;
        const struct function *function;
    };
} value;

/* Immutable once built, except that a generator loses the items that have been read. */
struct list {
    value *items;
    size_t count, capacity;
    room *home;
};

typedef struct {
    value key, item;
} dict_entry;

/* In insertion order. Only a namespace changes once it is built. */
struct dict {
    dict_entry *entries;
    size_t count, capacity;
    uint32_t *index; /* hash table of 2 * capacity entry numbers, from 1; NULL while small */
};

static inline value jinja_none(void) { return (value){.kind = KIND_NONE}; }
static inline value jinja_bool(bool truth) { return (value){KIND_BOOL, .integer = truth}; }
static inline value jinja_integer(int64_t n) { return (value){KIND_INTEGER, .integer = n}; }
static inline value jinja_real(double real) { return (value){KIND_REAL, .real = real}; }
static inline value jinja_undefined(const string *name) {
    return (value){KIND_UNDEFINED, .string = name};
}
static inline value jinja_text(const string *text) { return (value){KIND_STRING, .string = text}; }
static inline value jinja_sequence(value_kind kind, list *items) {
    return (value){kind, .list = items};
}
static inline value jinja_mapping(dict *entries) { return (value){KIND_DICT, .dict = entries}; }
static inline value jinja_marked(value v, bool plain) {
    v.plain = plain;
    return v;
}

static inline bool jinja_is_whole(value v) { return v.kind == KIND_BOOL || v.kind == KIND_INTEGER; }
static inline bool jinja_is_number(value v) { return jinja_is_whole(v) || v.kind == KIND_REAL; }
static inline bool jinja_has_list(value v) {
    return v.kind >= KIND_LIST && v.kind <= KIND_GENERATOR;
}
static inline bool jinja_is_indexed(value v) { return v.kind >= KIND_LIST && v.kind <= KIND_RANGE; }
static inline double jinja_as_real(value v) {
    return v.kind == KIND_REAL ? v.real : (double)v.integer;
}

/* value.c */

/* Both copy what they are given. */
value jinja_string(jinja_run *run, slice text, bool plain);
value jinja_from_json(jinja_run *run, const json *source, bool plain);
list *jinja_new_list(jinja_run *run, size_t capacity);
void jinja_append(jinja_run *run, list *items, value item);
value jinja_pair(jinja_run *run, value first, value second);
/* Python's name for the type. */
const char *jinja_type_name(value v);
bool jinja_truth(value v);
/* Fails, naming the value, if it is undefined. */
void jinja_need_defined(jinja_run *run, value v);
/* Each fails for another type; `what` names the value in the error. */
const string *jinja_need_string(jinja_run *run, value v, const char *what);
int64_t jinja_need_integer(jinja_run *run, value v, const char *what);
/* What a for loop would see. It uses up a generator. */
list jinja_iterate(jinja_run *run, value v);
/* Gives a generator back the last `count` items that jinja_iterate took. */
void jinja_put_back(value v, size_t count);

/* dict.c */

dict *jinja_new_dict(jinja_run *run);
bool jinja_is_hashable(value key);
/* NULL if the key is not there, or `entries` is NULL. */
value *jinja_find(jinja_run *run, const dict *entries, value key);
void jinja_set(jinja_run *run, dict *entries, value key, value item);
void jinja_set_named(jinja_run *run, dict *entries, const char *name, value item);
/* `kind` is KIND_KEYS, KIND_VALUES or KIND_ITEMS. */
list *jinja_dict_view(jinja_run *run, const dict *entries, value_kind kind);

/* print.c and tojson.c */

/* Python's str() and repr(), added to the run's text. */
void jinja_print(jinja_run *run, value v);
void jinja_print_repr(jinja_run *run, value v);
/* str() as a string. */
const string *jinja_to_string(jinja_run *run, value v);
/* json.dumps() with its default spacing. */
value jinja_to_json(jinja_run *run, value v);

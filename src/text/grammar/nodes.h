/* A grammar's internal structure, shared by its builders and its matcher. */
#pragma once

#include "text/grammar/characters.h"
#include "text/grammar/grammar.h"
#include "text/grammar/numeral.h"

#include <stdatomic.h>

enum { MAX_GRAMMAR_PARTS = 1 << 20, MAX_GRAMMAR_BYTES = 16 << 20, MAX_GRAMMAR_WORK = 30000000 };

/* How many parts may be open at one place in a reply. The matcher has room for these, for those of
 * the next byte, and for some nesting. */
enum { MAX_GRAMMAR_WIDTH = 100000 };

/* A step of work is some tens of nanoseconds. Comparing BYTES_A_STEP bytes costs one step, and
 * finding a fraction's shortest decimal costs DECIMAL_STEPS. */
enum { BYTES_A_STEP = 256, DECIMAL_STEPS = 200 };

typedef enum {
    NODE_TEXT,
    NODE_TOKEN,
    NODE_CHARACTERS,
    NODE_NUMBER,
    NODE_SEQUENCE,
    NODE_CHOICE,
    NODE_REPEAT,
    NODE_MEMBERS,
} node_kind;

/* An object's members with a separator between them: the required ones in order, then any number
 * of `extra`, and anywhere among those the optional ones, once each. Past MAX_LOOSE_MEMBERS,
 * optional ones keep their order among themselves. */
enum { MAX_LOOSE_MEMBERS = 96 };
typedef struct {
    uint32_t required; /* this many of the first children are required */
    grammar_block extra, separator;
    uint32_t least, most;
} member_rule;

typedef struct {
    node_kind kind;
    bool possible;         /* it matches some text; known once finished */
    bool exclusive;        /* CHOICE: no two children start with the same byte */
    uint32_t first, count; /* TEXT: in `bytes`. NUMBER: in `numbers`. Others: in `children` */
    union {
        bough_token token;
        character_rule characters;
        member_rule members;
        struct {
            uint32_t least, most;
        } repeat;
    };
} grammar_node;

typedef struct {
    char *key; /* its conditions, spelled out */
    size_t key_length;
    automaton *machine; /* NULL if it cannot be built */
    char why[96];
} known_automaton;

struct bough_grammar {
    atomic_int references;
    bough_error error;
    long work_left;
    grammar_block root; /* GRAMMAR_NOTHING until finished */
    grammar_block space;

    grammar_node *nodes;
    size_t node_count, node_capacity;
    grammar_block *children;
    size_t child_count, child_capacity;
    number_rule *numbers;
    size_t number_count, number_capacity;
    known_automaton *automata;
    size_t automaton_count, automaton_capacity;
    buffer bytes;
};

static inline bool grammar_failed(const grammar *self) { return self->error.status != BOUGH_OK; }
/* Counts steps against MAX_GRAMMAR_WORK. False after any failure. */
bool grammar_spend(grammar *self, size_t steps);

/* A block to use now and define later, which is how recursion is built. */
grammar_block grammar_forward(grammar *self);
void grammar_define(grammar *self, grammar_block forward, grammar_block block);

/* A choice among blocks that start with different bytes. */
grammar_block grammar_exclusive_choice(grammar *self, const grammar_block *blocks, size_t count);
grammar_block grammar_characters(grammar *self, character_rule rule);
grammar_block grammar_number(grammar *self, const number_rule *rule);
grammar_block grammar_members(grammar *self, const grammar_block *members, size_t count,
                              member_rule rule);

/* The grammar owns the result. NULL, with the reason in `why`, does not fail the grammar. */
const automaton *grammar_automaton(grammar *self, const condition *conditions, size_t count,
                                   bough_error *why);

/* Sets `possible` in every node. */
bool grammar_find_possible(grammar *self, bough_error *error);
/* Fails if more than MAX_GRAMMAR_WIDTH parts might be open at once, not counting recursion. */
bool grammar_check_width(const grammar *self, grammar_block root, bough_error *error);

/* A context-free grammar for constrained decoding, built from blocks. Any nesting or ambiguity
 * works. Set it as bough_request_options.grammar once finished, and release it with
 * bough_grammar_free.
 *
 * Text matches the bytes of ordinary tokens, however they are cut; that includes added tokens that
 * are not control tokens, as <tool_call> usually is. A control token matches only grammar_token. A
 * token that ends the turn may come wherever the root is complete, and needs no block.
 *
 * After the first failure, later calls do nothing, so a builder checks once, at the end. */
#pragma once

#include "base/json.h"

typedef struct bough_grammar grammar;
/* A block may be used any number of times within its grammar. */
typedef int32_t grammar_block;

enum { GRAMMAR_NOTHING, GRAMMAR_EMPTY }; /* blocks that match no text, and the empty text */
enum { GRAMMAR_UNBOUNDED = INT32_MAX };

grammar *grammar_new(bough_error *error);
/* False if a call has failed. */
bool grammar_check(const grammar *self, bough_error *error);
/* Also fails if the root matches nothing, or has more alternatives than a matcher can follow at
 * once. Afterwards the grammar is read-only and thread-safe. */
bool grammar_finish(grammar *self, grammar_block root, bough_error *error);
/* The bytes of memory that the grammar holds. */
size_t grammar_weight(const grammar *self);
/* Takes one more reference, for bough_grammar_free to release. */
grammar *grammar_keep(const grammar *self);

/* All of these copy what they are given. */
grammar_block grammar_text(grammar *self, slice text);
grammar_block grammar_token(grammar *self, bough_token token);
grammar_block grammar_sequence(grammar *self, const grammar_block *blocks, size_t count);
grammar_block grammar_choice(grammar *self, const grammar_block *blocks, size_t count);
grammar_block grammar_repeat(grammar *self, grammar_block block, int least, int most);

/* A choice among texts, each followed by its block. Texts share their common prefixes, so that
 * following it costs the same however many there are. Where one text is the start of another, its
 * block must not start with the other's next byte. Sorts the entries. */
typedef struct {
    slice text;
    grammar_block then;
} trie_entry;
grammar_block grammar_trie(grammar *self, trie_entry *entries, size_t count);

#define GRAMMAR_LIST(...)                                                                          \
    (const grammar_block[]){__VA_ARGS__},                                                          \
        sizeof((const grammar_block[]){__VA_ARGS__}) / sizeof(grammar_block)
#define GRAMMAR_SEQUENCE(self, ...) grammar_sequence(self, GRAMMAR_LIST(__VA_ARGS__))
#define GRAMMAR_CHOICE(self, ...) grammar_choice(self, GRAMMAR_LIST(__VA_ARGS__))

/* Free text up to and including the first `delimiter`. */
grammar_block grammar_text_through(grammar *self, slice delimiter);
/* Free text, perhaps empty, that does not hold `delimiter`; any text if that is empty. */
grammar_block grammar_text_without(grammar *self, slice delimiter);
/* Free text in which the regular expression finds a match, or with `found` false finds none. */
grammar_block grammar_text_matching(grammar *self, const char *pattern, bool found);
/* Nothing, a space, or one or two line feeds and up to 64 spaces or tabs. */
grammar_block grammar_space(grammar *self);

/* A JSON value that the schema allows, with no space around it; NULL allows any. A keyword that
 * cannot be enforced is a failure if `strict` is set, and is otherwise ignored: see
 * docs/reference/structured-output.md. */
grammar_block grammar_json(grammar *self, const json *schema, bool strict);
grammar_block grammar_json_object(grammar *self);

/* An object written as a run of BEFORE_NAME name AFTER_NAME value AFTER_VALUE. A string value has
 * no quotes, and never contains AFTER_VALUE (trimmed of white space). Other values are JSON. */
typedef struct {
    const char *before_name, *after_name, *after_value;
    const char *before_string, *before_other; /* optional: text before a value, by its type */
    /* Optional: a part of BEFORE_NAME and AFTER_VALUE that only this block matches. */
    const char *marker;
    grammar_block marker_block;
} parameter_format;
grammar_block grammar_parameters(grammar *self, const json *schema, bool strict,
                                 const parameter_format *format);

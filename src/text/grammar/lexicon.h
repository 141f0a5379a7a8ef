/* The vocabulary sorted by bytes, like a flattened trie, so that tokens with a common prefix are
 * tried together. */
#pragma once

#include "text/tokenizer/tokenizer.h"

enum { MAX_PLAIN_CHARACTERS = 24 };

typedef struct {
    bough_token token;
    uint32_t shared, length; /* bytes in common with the entry before it, and in all */
    uint32_t tail;           /* the offset of its unshared bytes in `tails` */
    uint32_t skip;           /* the next entry with a smaller `shared` */
} lexicon_entry;

/* The tokens that are text, which excludes control and stop tokens. The plain tokens come first:
 * those made only of up to MAX_PLAIN_CHARACTERS whole plain characters (see automaton.h). */
typedef struct {
    const tokenizer *vocabulary; /* borrowed */
    lexicon_entry *entries;
    uint32_t plain_count, count;
    uint8_t *plain_length; /* [token]: its characters, or UINT8_MAX if it is not plain */
    buffer tails;
    size_t longest;
    token_list stops;
} lexicon;

lexicon *lexicon_new(const tokenizer *vocabulary, bough_error *error);
void lexicon_free(lexicon *words);

/* Empty for a token that is not text. */
slice lexicon_text(const lexicon *words, bough_token token);
/* Returns whether some token starts with this text, and sets *token to one that is just the text,
 * or to -1. */
bool lexicon_find(const lexicon *words, slice text, bough_token *token);

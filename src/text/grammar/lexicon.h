/* A vocabulary in the order of its bytes, so that tokens with a common start are tried together. */
#pragma once

#include "text/tokenizer/tokenizer.h"

enum { MAX_PLAIN_CHARACTERS = 24 };

typedef struct {
    bough_token token;
    uint32_t shared, length; /* bytes in common with the entry before it, and in all */
    uint32_t tail;           /* where the rest of them are in `tails` */
    uint32_t skip;           /* the next entry that shares fewer */
} lexicon_entry;

/* Tokens that are text: not control tokens, nor those that end a reply. The plain ones, which
 * hold up to MAX_PLAIN_CHARACTERS whole plain characters and nothing else, come first. */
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

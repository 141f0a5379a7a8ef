/* WordPiece: a word becomes its longest prefix in the vocabulary, then the longest
 * continuations. */
#pragma once

#include "text/tokenizer/component.h"
#include "text/tokenizer/table.h"
#include "text/tokenizer/tokenizer.h"

enum { USUAL_WORD_CHARACTERS = 100, MAX_WORD_CHARACTERS = 256 };

typedef struct {
    int longest_word;    /* in characters; 0: the tokenizer is not of this kind */
    literal_text prefix; /* of a continuation's name */
    bough_token unknown; /* replaces a whole word that is too long, or has an unknown part */
} wordpiece;

bool wordpiece_encode(const wordpiece *model, const token_table *table, slice word, token_list *out,
                      bough_error *error);

/* Decodes tokens to text. Each token's piece, the bytes that it adds, is computed once at load. */
#pragma once

#include "text/tokenizer/component.h"
#include "text/tokenizer/table.h"

/* Start from {0}. */
typedef struct {
    bool byte_level;    /* names are spelt in the byte-level alphabet */
    literal_text mark;  /* stands for a space; may be empty */
    bool byte_fallback; /* "<0xNN>" is a byte */
    enum { STRIP_NOTHING, STRIP_FIRST_SPACE, STRIP_FIRST_TOKENS_MARKS } strip;
    /* WordPiece: a token starts a word unless it has `prefix`, or `tidies` is set and it is
     * punctuation. */
    literal_text prefix;
    bool tidies;
} decoder;

/* Reads tokenizer.json's "decoder": ByteLevel or WordPiece alone, or Replace or Metaspace,
 * ByteFallback, Fuse and Strip, in that order. */
bool decoder_read(decoder *stage, const json *description, bough_error *error);
/* Sets a token's piece from its name, or from what an added token's name is normalised to. */
bool decoder_set_piece(const decoder *stage, token_table *table, bough_token id, slice name,
                       buffer *scratch, bough_error *error);
void decoder_run(const decoder *stage, const token_table *table, const bough_token *tokens,
                 size_t count, buffer *out);

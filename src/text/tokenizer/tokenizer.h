/* Text to tokens and back, by byte-level or SentencePiece-style BPE, or by WordPiece. Thread-safe
 * once loaded. */
#pragma once

#include "base/buffer.h"
#include "checkpoint/checkpoint.h"

typedef struct tokenizer tokenizer;

/* Start from {0}; release `items` with free(). */
typedef struct {
    bough_token *items;
    size_t count, capacity;
} token_list;

/* From the GGUF's metadata or the folder's tokenizer.json. Keeps no pointer into `files`. */
tokenizer *tokenizer_load(const checkpoint *files, bough_error *error);
void tokenizer_free(tokenizer *vocabulary);

/* Appends the tokens of a UTF-8 text. `flags` are BOUGH_ADD_SPECIAL and BOUGH_PARSE_SPECIAL.
 * `plain` is NULL, or has a byte for each byte of the text: a marker that would cover a byte
 * marked non-zero is read as ordinary text. */
bool tokenizer_encode(const tokenizer *vocabulary, slice text, const uint8_t *plain, unsigned flags,
                      token_list *out, bough_error *error);
/* Appends the text of a whole token list, control tokens included, as valid UTF-8. */
void tokenizer_decode(const tokenizer *vocabulary, const bough_token *tokens, size_t count,
                      buffer *out);

/* One more than the highest id. A model may have more rows than this; their pieces are empty. */
int tokenizer_size(const tokenizer *vocabulary);
/* The bytes that a token adds in the middle of a text; they may be part of a character. */
slice tokenizer_piece(const tokenizer *vocabulary, bough_token token);
/* Whether decoding drops one space from the start of a text, as SentencePiece does. */
bool tokenizer_strips_first_space(const tokenizer *vocabulary);
/* Control tokens are those flagged "special": a reply's text leaves them out. */
bool tokenizer_is_control(const tokenizer *vocabulary, bough_token token);
/* Markers are the control tokens and the added tokens in brackets, such as <think>. This gives the
 * one with that text, or -1. */
bough_token tokenizer_marker(const tokenizer *vocabulary, const char *text);
/* Whether the token ends a reply. */
bool tokenizer_is_stop(const tokenizer *vocabulary, bough_token token);

typedef enum { ROLE_BOS, ROLE_EOS, ROLE_PAD, ROLE_UNK, ROLE_COUNT } token_role;
/* The token that templates know as bos_token, eos_token and so on; -1 if there is none. */
bough_token tokenizer_role(const tokenizer *vocabulary, token_role role);

/* What a tokenizer is made of, for the loaders that fill one in. */
#pragma once

#include "text/tokenizer/added.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/wordpiece.h"

enum { MAX_FRAME_TOKENS = 16 };

/* The stages are listed in the order in which a text passes through them. */
struct tokenizer {
    token_table table;
    added_set raw_added;
    normalizer normalizing;
    added_set normalized_added;
    splitter splitting;
    bpe model;
    wordpiece pieces; /* takes the place of `model`, if it is set */
    /* BOUGH_ADD_SPECIAL puts the first `frame_before` of these before a text, the rest after. */
    bough_token frame[MAX_FRAME_TOKENS];
    size_t frame_before, frame_count;
    decoder decoding;
    bough_token roles[ROLE_COUNT];
};

/* Each fills in everything but the stop flags, and leaves `model` and the added sets unfinished. */
bool tokenizer_read_folder(tokenizer *parts, const char *folder, bough_error *error);
bool tokenizer_read_gguf(tokenizer *parts, const gguf *metadata, bough_error *error);

/* Gives every token so far its piece; `decoding` must be set. */
bool tokenizer_set_pieces(tokenizer *parts, bough_error *error);
/* Makes an id that has a name an added token. The normaliser and `decoding` must be set. */
bool tokenizer_add_token(tokenizer *parts, added_token token, bool normalized, bough_error *error);

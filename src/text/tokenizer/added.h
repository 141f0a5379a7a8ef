/* Added tokens: strings that are found in a text whole, before BPE sees what is between them. */
#pragma once

#include "text/tokenizer/normalizer.h"

enum { MAX_ADDED_TOKENS = 1 << 16, MAX_ADDED_BYTES = 1024 };

typedef struct {
    slice text;
    bough_token id;
    bool control;
    bool single_word;    /* matches only as a whole word */
    bool lstrip, rstrip; /* also consumes the whitespace on that side */
    bool marker;         /* never matched in text that is marked plain */
} added_token;

/* Start from {0}. */
typedef struct {
    added_token *items; /* each owns its text; sorted by it once finished */
    size_t count, capacity;
    bool can_start[256];
} added_set;

/* Copies the token's text, which is valid UTF-8. An empty one is left out. */
bool added_put(added_set *set, added_token token, bough_error *error);
void added_finish(added_set *set);
/* The token with just this text, or -1. */
bough_token added_find(const added_set *set, slice text);
void added_free(added_set *set);

/* An iterator over a text's added tokens. Set the first two members and zero the rest. */
typedef struct {
    masked_text input;
    bool parse_control;
    masked_text before; /* the ordinary text that added_next passed over; may be empty */
    size_t taken, searched, spaces_end;
} added_walk;

/* The next token, leftmost then longest; or -1, and then `before` is the rest of the text. */
bough_token added_next(const added_set *set, added_walk *walk);

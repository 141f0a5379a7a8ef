/* Byte-pair encoding (BPE): a word starts as its characters, and the pair with the lowest rank is
 * merged until no pair can be. */
#pragma once

#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/table.h"
#include "text/tokenizer/tokenizer.h"

enum { MAX_MERGES = 1 << 22 };

typedef struct {
    bough_token left, right, result;
    uint32_t rank; /* from 1; the lowest merges first, and of equal ones the leftmost */
} bpe_merge;

/* Start from {0}, set the first five members, add the merges, then call bpe_finish. */
typedef struct {
    const token_table *table;
    bough_token unknown; /* for a character with no token; with -1 it is dropped */
    bool fuse_unknown;   /* a run of such characters is one token */
    bool byte_fallback;  /* such a character becomes "<0xNN>" tokens if it can */
    bool ignore_merges;  /* a word that is a token is not merged */

    bpe_merge *merges; /* a list; once finished, a hash table in which rank 0 is an empty slot */
    size_t count, capacity;
    bough_token characters[ALPHABET_END], bytes[256];
    /* Every merge whose right side starts with a space mark has a left side that ends with one, so
     * a text can be cut before each run of marks. */
    bool cuts_at_marks;
    /* For each token, whether running BPE on its name is known to give that token. This cache fills
     * as texts are encoded. It only saves time, so threads may race on it. */
    _Atomic bool *whole;
} bpe;

bool bpe_add_merge(bpe *model, bpe_merge merge, bough_error *error);
/* Adds the next merge of a file's list, from two names or from "LEFT RIGHT". */
bool bpe_add_pair(bpe *model, slice left, slice right, bough_error *error);
bool bpe_add_line(bpe *model, slice line, bough_error *error);
/* The table's flags must be final: merging never makes a control token. */
bool bpe_finish(bpe *model, bough_error *error);
void bpe_free(bpe *model);

/* One thread's scratch memory. Start from {0}. */
typedef struct {
    struct bpe_symbol *symbols;
    uint64_t *heap; /* of merges to try: the rank, then the index of the left symbol */
    size_t symbol_count, symbol_capacity, heap_count, heap_capacity;
} bpe_work;

/* Appends the tokens of a word of valid UTF-8, in O(n log n). */
bool bpe_encode(const bpe *model, slice word, bpe_work *work, token_list *out, bough_error *error);
void bpe_work_free(bpe_work *work);

bool token_list_add(token_list *list, bough_token token, bough_error *error);

/* The vocabulary, by id and by name. A name is the token as its file spells it: "Ġthe", "<0x0A>". A
 * piece is the bytes that it decodes to. */
#pragma once

#include "base/buffer.h"

enum { MAX_TOKENS = 1 << 21, MAX_TOKEN_BYTES = 4096, MAX_TABLE_BYTES = 64 << 20 };

enum {
    TOKEN_ADDED = 1,   /* found in the text before BPE runs */
    TOKEN_CONTROL = 2, /* added, and flagged "special" */
    TOKEN_BYTE = 4,    /* "<0xNN>", standing for one byte */
    TOKEN_STOP = 8,
    TOKEN_MARKER = 16, /* a control token, or an added one in brackets, such as <think> */
};

/* Offsets into the table's `bytes`. An id without a token is all zeros. */
typedef struct {
    uint32_t name, piece;
    uint16_t name_length, piece_length;
    uint8_t flags;
} token_entry;

/* Start from {0}. */
typedef struct {
    token_entry *entries;
    size_t count, capacity;
    buffer bytes;
    uint32_t *slots; /* open addressing; id + 1, or 0 */
    size_t slot_count;
    uint64_t seed;       /* random, so that a file cannot choose names that collide */
    size_t longest_name; /* in bytes, of those that table_find sees */
} token_table;

/* Names an id that has no name yet. This and table_set_piece invalidate slices of the table. */
bool table_add(token_table *table, int64_t id, slice name, bough_error *error);
bool table_set_piece(token_table *table, bough_token id, slice piece, bough_error *error);
/* Lets table_find see the names added so far. They are BPE's vocabulary; later ones are not. */
bool table_index(token_table *table, bough_error *error);
/* -1 if there is none. */
bough_token table_find(const token_table *table, slice name);
void table_free(token_table *table);

/* Each accepts any id, and returns an empty slice or false for an id without a token. */
slice table_name(const token_table *table, int64_t id);
slice table_piece(const token_table *table, int64_t id);
bool table_has_flag(const token_table *table, int64_t id, unsigned flag);

static inline uint64_t table_mix(uint64_t value) {
    __uint128_t product = (__uint128_t)value * 0x9E3779B97F4A7C15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Where probing starts for a hash, among `count` slots. */
static inline size_t table_slot(uint64_t hash, size_t count) {
    return (size_t)(((__uint128_t)table_mix(hash) * count) >> 64);
}

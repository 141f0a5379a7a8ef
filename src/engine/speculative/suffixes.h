/* An n-gram index of a growing token text. It finds where a path's last tokens have occurred
 * before. */
#pragma once

#include "base/error.h"

enum { SUFFIX_ORDERS = 3, MAX_MATCHES = 16, LONGEST_MATCH = 64 };

/* For each of a few lengths, hash chains of the places that follow the same tokens. */
typedef struct {
    int32_t *heads; /* [order][bucket]: the latest place, or 0 */
    int32_t *links; /* [place][order]: the one before it */
    int count;      /* of the text's tokens that have been added */
    /* NULL, or [place]: whose text it is. A search finds only one owner's places. */
    const uint64_t *owners;
} suffix_index;

typedef struct {
    const bough_token *next, *end; /* what followed there */
    int length;                    /* how many of the path's last tokens agree; capped */
} suffix_match;

/* The longest first; among equals, the first found. */
typedef struct {
    suffix_match items[MAX_MATCHES];
    int count;
} match_list;

/* Close it after a failure too. */
bool suffixes_open(suffix_index *index, int capacity, bough_error *error);
void suffixes_close(suffix_index *index);
void suffixes_clear(suffix_index *index);

/* The text has grown to `count` tokens. */
void suffixes_extend(suffix_index *index, const bough_token *text, int count);
/* Adds the text's best matches to `found`, in a time that does not depend on the text's length. */
void suffixes_find(const suffix_index *index, const bough_token *text, const bough_token *path,
                   int length, uint64_t owner, match_list *found);
/* Keeps the list in order, and each place in it once, at its greatest length. */
void matches_add(match_list *found, suffix_match match);

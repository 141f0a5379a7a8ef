/* A place within one node of a grammar. Every node starts from all zeros. */
#pragma once

#include <stdint.h>

typedef unsigned __int128 wide;

/* Has no padding, so that memcmp compares two. */
typedef struct {
    union {
        wide magnitude; /* a number so far */
        struct {
            int32_t low, high, value, unused;
        } exponent;
        struct {
            uint32_t phase, left, code, least;
        } character; /* one that is partly read */
        struct {
            uint32_t seen[3], next_ordered;
        } optional; /* members */
    };
    uint32_t at, count;
    int32_t node;
    int32_t call; /* the matcher's record of who waits for this node to end */
} grammar_item;

/* What a byte does to a leaf: neither if it is refused, or both. */
enum { LEAF_GOES_ON = 1, LEAF_ENDS = 2 };

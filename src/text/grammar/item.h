/* An Earley item: a position within one node of a grammar. Every node starts from all zeros. */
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
    int32_t call; /* the chart's record of the items that wait for this node to end */
} grammar_item;

/* The result of giving a leaf a byte. Both flags may be set, and neither is if the byte is
 * refused. */
enum { LEAF_GOES_ON = 1, LEAF_ENDS = 2 };

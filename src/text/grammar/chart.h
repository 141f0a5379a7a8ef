/* An Earley recogniser that matches a grammar a byte at a time, in memory that is allocated once.
 *
 * A set holds the leaves that may accept the next byte. A node is entered only once at each
 * position, however many parents need it. That entry is a "call", and the parents are its
 * "waiters". Sets are kept on a stack, so a caller can try some bytes and backtrack at no cost. */
#pragma once

#include "base/memory.h"
#include "text/grammar/nodes.h"

enum { CHART_ROOM = 1 << 18 }; /* the capacity for items, for calls and for waiters */

typedef struct {
    uint32_t first, end;     /* its items */
    uint32_t calls, waiters; /* how many are in use up to here */
    bool complete;           /* the root can end here */
    /* Its literal-text items come last, from `first_text` on, and `text_bytes` is a bitmap of the
     * bytes that they accept next. Any other byte is refused without checking each of them. */
    uint32_t first_text;
    uint64_t text_bytes[4];
} chart_set;

typedef struct chart_call chart_call;
typedef struct chart_link chart_link;
typedef struct chart_entry chart_entry;

typedef struct {
    const grammar *rules;
    region memory;
    grammar_item *items;
    chart_call *calls, *spare_calls;
    chart_link *waiters, *spare_waiters;
    chart_link *agenda;   /* the items of the set in progress, expanded or still to be */
    chart_entry *entries; /* [node] */
    uint32_t agenda_count, live_waiters;
    uint64_t stamp; /* of the set in progress */
    chart_set next;
    long work_left;  /* the work budget, which the owner refills */
    bool overflowed; /* Memory or work ran out. No result is valid until the owner clears this. */
} chart;

bool chart_open(chart *self, const grammar *rules, bough_error *error);
void chart_close(chart *self);

chart_set chart_start(chart *self);
/* Each builds a set on top of `from`, in place of any that was there. False if it is a dead end. */
bool chart_read_byte(chart *self, const chart_set *from, uint8_t byte, chart_set *out);
/* A whole token: its id, and unless `text` is empty, its bytes. */
bool chart_read_token(chart *self, const chart_set *from, bough_token token, slice text,
                      chart_set *out);
/* Whether one of the set's leaves accepts the byte. It is quicker than reading it. */
bool chart_takes_byte(chart *self, const chart_set *set, uint8_t byte);
/* Keeps only this set, and reclaims the memory that it does not need. */
void chart_keep(chart *self, chart_set *set);

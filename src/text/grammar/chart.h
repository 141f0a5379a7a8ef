/* An Earley recogniser that reads a grammar a byte at a time, in memory that is set aside once.
 *
 * A set holds the leaves that may take the next byte. A node is entered once at a position however
 * many parents want it; they wait on its call. Sets are stacked, so a reader can try some bytes and
 * come back for nothing. */
#pragma once

#include "base/memory.h"
#include "text/grammar/nodes.h"

enum { CHART_ROOM = 1 << 18 }; /* of items, of calls and of waiters */

typedef struct {
    uint32_t first, end;     /* its items */
    uint32_t calls, waiters; /* how many are in use up to here */
    bool complete;           /* the root can end here */
    /* Its items that are literal text stand last, and these are the bytes that they take next. So
     * a byte that none of them takes is refused without a look at each. */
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
    chart_link *agenda;   /* the items that the set in progress has yet to expand, and has */
    chart_entry *entries; /* [node] */
    uint32_t agenda_count, live_waiters;
    uint64_t stamp; /* of the set in progress */
    chart_set next;
    long work_left;  /* the owner fills it up */
    bool overflowed; /* room or work ran out: no result counts until the owner clears this */
} chart;

bool chart_open(chart *self, const grammar *rules, bough_error *error);
void chart_close(chart *self);

chart_set chart_start(chart *self);
/* Each builds a set on top of `from`, in place of any that was there. False if it is a dead end. */
bool chart_read_byte(chart *self, const chart_set *from, uint8_t byte, chart_set *out);
/* A whole token: its id, and unless `text` is empty, its bytes. */
bool chart_read_token(chart *self, const chart_set *from, bough_token token, slice text,
                      chart_set *out);
/* Makes the set the only one, and reclaims what it does not need. */
void chart_keep(chart *self, chart_set *set);

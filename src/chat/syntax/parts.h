/* An assistant's reply as a list of parts that grows, and as the events that report its growth. */
#pragma once

#include "engine/sampling/reply.h"

typedef enum { CHAT_REASONING, CHAT_TEXT, CHAT_CALL } chat_part_kind;

typedef struct {
    chat_part_kind kind;
    buffer text; /* whole characters; for a call, its arguments as JSON */
    buffer name; /* of the tool */
    int call;    /* how many calls came before this part */
    bool closed;
    bool cut; /* closed at the reply's token limit; a call's JSON is then unfinished */
} chat_part;

/* A part has one BEGIN, then DELTAs that join up to its text, then one END. Parts do not overlap,
 * and none is empty. */
typedef enum { CHAT_BEGIN, CHAT_DELTA, CHAT_END } chat_event_kind;

/* Its pointers last until the reply grows. */
typedef struct {
    chat_event_kind kind;
    const chat_part *part;
    size_t index; /* of the part */
    slice text;   /* of a DELTA */
} chat_event;

/* Start from {0}, with `stopper` opened. */
typedef struct {
    chat_part *items;
    size_t count, capacity;
    int calls;
    bool single_call;
    reply_text stopper; /* stop strings apply to CHAT_TEXT alone */
    bool over;   /* a stop string matched, or one call too many began: nothing more is added */
    bool failed; /* out of memory */

    size_t reported, reported_length; /* the part that events have reached, and how much of it */
    bool reported_begin;
} part_list;

/* Adds to the open part if it is of this kind, and else begins one. */
void parts_add(part_list *parts, chat_part_kind kind, slice text);
/* Whether any stop string contains this control token's text. */
bool parts_await_control(const part_list *parts, slice piece);
/* Matches the stop strings against the piece as if it were the answer's next text, without adding
 * it to the answer. */
void parts_add_control(part_list *parts, slice piece);
void parts_begin_call(part_list *parts, slice name);
void parts_close(part_list *parts, bool cut);
void parts_free(part_list *parts);

/* Gives the next event, or returns false if everything so far has been reported. */
bool parts_next(part_list *parts, chat_event *event);
static inline bool parts_have_news(const part_list *parts) {
    if (parts->reported == parts->count) return false;
    const chat_part *part = &parts->items[parts->reported];
    return parts->reported + 1 < parts->count || parts->reported_length < part->text.length;
}
/* The stop string that matched, or an empty one. */
slice parts_stop_string(const part_list *parts);

/* Writes the parts of a reply as the output items of a response, and as those items' stream
 * events. */
#pragma once

#include "server/openai/responses.h"

typedef struct {
    uint64_t id;     /* the response's */
    tool_set tools;  /* the conversation's, without their definitions */
    bool summarises; /* reasoning is repeated as its own summary, and is streamed as that */
    int sequence;    /* of the next event */
} item_writer;

/* Numbers the event, and leaves its object open. */
void items_begin_event(buffer *out, item_writer *writer, const char *type);
/* Writes the array of the parts that are closed. */
void items_write_all(buffer *out, const item_writer *writer, const part_list *parts);
void items_write_event(buffer *out, item_writer *writer, const chat_event *event);
/* These write a compaction's only item, which holds the reply's text, and that item's events. */
void items_write_compaction(buffer *out, const item_writer *writer, const part_list *parts);
void items_write_compaction_events(buffer *out, item_writer *writer, const part_list *parts);

/* Lanes are the queues in which requests wait to be parsed, rendered and tokenised. Only a few run
 * at a time, which bounds their memory. Decoding images and reading documents can take seconds, so
 * requests with those have their own lanes, and never delay plain text. */
#pragma once

#include "base/fifo_semaphore.h"
#include "base/json.h"

typedef enum { LANE_TEXT, LANE_IMAGES, LANE_DOCUMENTS, LANE_KINDS } lane_kind;

typedef struct {
    fifo_semaphore light[LANE_KINDS], heavy[LANE_KINDS];
} lanes;

void lanes_init(lanes *out);
/* Whether a body of this length, whose JSON tree takes `weight` bytes, must run alone in its lane.
 */
bool lane_is_heavy(size_t length, size_t weight);
/* The lane for the slowest kind of content in a request's body, in any of the APIs. */
lane_kind lane_of(const json *body);

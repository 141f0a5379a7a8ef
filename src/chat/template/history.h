/* Pairs each tool result with the call that it answers, and puts it after that call. Most templates
 * print no ids, so a model can tell which call a result answers only by its place. */
#pragma once

#include "base/json.h"

typedef struct {
    const json *message; /* NULL for a result that the client did not send */
    const json *call;    /* the call that a result answers, or NULL */
    bool repeated;       /* an earlier result has answered that call */
    size_t first_image;  /* the number of images that the client sent before this message */
} history_entry;

/* The messages in the order in which a template gets them. The caller frees `entries`. */
typedef struct {
    history_entry *entries;
    size_t count;
} history;

/* Orders the first `count` messages, which have been checked. A call without a result gets an entry
 * if a later call of its message has a result, or with `answer_all`. */
bool history_order(history *out, const json *messages, size_t count, bool answer_all,
                   bough_error *error);

/* Returns a heap copy of the array of images, in the order in which they appear in the prompt. */
bough_image *history_order_images(const json *messages, const bough_image *images, size_t count,
                                  bough_error *error);

/* Requests and whole replies through the public API. */
#pragma once

#include "base/buffer.h"

enum { MAX_REPLY = 512 };

typedef struct {
    bough_logprob tokens[MAX_REPLY];
    int count;
    char text[MAX_REPLY * 16];
    bough_finish finish;
    bough_usage usage;
    bough_error error; /* BOUGH_OK unless an ERROR event ended the reply */
} whole_reply;

/* `name` is a file or folder in tests/data/tiny. */
bough_model *replies_open_model(const char *name, int threads);
bough_request *replies_submit(bough_engine *engine, const bough_request_options *options);
/* Reads every event that is left, then closes the request. */
whole_reply replies_read(bough_request *request);

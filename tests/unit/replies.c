#include "replies.h"

#include "check.h"

#include <stdio.h>

enum { PATIENCE_MS = 120000 };

bough_model *replies_open_model(const char *name, int threads) {
    char path[4096];
    snprintf(path, sizeof path, "%s/tiny/%s", TEST_DATA, name);
    bough_error error;
    bough_model *model = bough_model_open(&(bough_model_options){path, .threads = threads}, &error);
    REQUIRE_OK(model, error);
    return model;
}

bough_request *replies_submit(bough_engine *engine, const bough_request_options *options) {
    bough_error error;
    bough_request *request = bough_submit(engine, options, &error);
    REQUIRE_OK(request, error);
    return request;
}

whole_reply replies_read(bough_request *request) {
    whole_reply reply = {0};
    bough_event event = {BOUGH_EVENT_TOKEN};
    for (size_t length = 0; event.kind == BOUGH_EVENT_TOKEN; length += event.length) {
        REQUIRE(bough_next(request, PATIENCE_MS, &event));
        REQUIRE(length + event.length < sizeof reply.text && reply.count < MAX_REPLY);
        memcpy(reply.text + length, event.text, event.length);
        if (event.kind == BOUGH_EVENT_TOKEN) reply.tokens[reply.count++] = event.chosen;
    }
    if (event.kind == BOUGH_EVENT_ERROR) reply.error = *event.error;
    reply.finish = event.finish;
    reply.usage = event.usage;
    bough_request_close(request);
    return reply;
}

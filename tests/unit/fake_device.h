/* A back end without a model, whose passes a test can hold, count and break. Its "KV" is the token
 * itself, so its logits are right only if the engine keeps every page in order. Its "state" is
 * a hash of the path, which every pass checks. */
#pragma once

#include "plan/backend.h"

#include <pthread.h>

enum { FAKE_LOG = 256, FAKE_STATE_PAGES = 3, FAKE_NAN_TOKEN = 399 };

typedef struct {
    int rows, sequences;
} fake_pass;

typedef struct {
    backend base;
    int vocabulary;

    /* Set these before the passes that they concern. */
    const bough_token *script; /* if not NULL, the token that follows n others is script[n] */
    int failing_pass;          /* counted from 1 */
    /* If set, this writes the logits that follow a path, and that adds a pass's time to `seconds`.
     */
    void (*speak)(const bough_token *path, int length, float *logits);
    double (*cost)(int rows);

    /* Read these while a pass is held, or when no request is left. */
    int passes, total_rows, max_sequences;
    double seconds;
    fake_pass log[FAKE_LOG];

    pthread_mutex_t lock;
    pthread_cond_t changed;
    int allowed, page_count;
    int discarded;
    bough_token *slots, *path;
    struct fake_state *states;
    float *logits;
} fake_device;

/* A fake on its own. Close it with `base.close`. */
fake_device *fake_open(int vocabulary, bool stateful);
/* Puts a new fake in place of the model's device, and starts an engine with exactly `pages` pages.
 * A path that starts with FAKE_NAN_TOKEN gets NaN logits. */
bough_engine *fake_start(bough_model *model, bough_engine_options options, int pages,
                         fake_device **device);
/* The same with a state, which takes FAKE_STATE_PAGES in a snapshot. */
bough_engine *fake_start_stateful(bough_model *model, bough_engine_options options, int pages,
                                  fake_device **device);
/* Lets passes up to this number finish; at the start, all may. */
void fake_allow(fake_device *device, int passes);
/* Lets the passes before this one finish, and waits until it has begun. It is then held. */
void fake_reach(fake_device *device, int pass);
/* The likeliest token after a path, unless there is a script. */
bough_token fake_next(const bough_token *path, int length);
/* Reads a greedy reply of max_tokens, and checks it against fake_next. Returns its usage. */
bough_usage fake_check_reply(bough_request *request, const bough_request_options *options);

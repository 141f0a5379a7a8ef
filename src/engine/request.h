/* One request: the tokens that the engine's thread writes, and the events that the client's thread
 * (the "reader") makes of them.
 *
 * The reply's tokens are the event queue. Room for the longest reply is allocated at the start, and
 * the reader turns tokens into text itself, so the engine never allocates or waits for a reader. */
#pragma once

#include "engine/checks.h"
#include "engine/engine.h"
#include "engine/images/multimodal_prompt.h"
#include "engine/kv_cache/sequence.h"
#include "engine/sampling/reply.h"
#include "engine/sampling/sampler.h"
#include "engine/scope.h"

#include <pthread.h>

/* While a request is TAKEN, the engine's thread owns it. It is then running, waiting or
 * preempted. */
typedef enum { REQUEST_SUBMITTED, REQUEST_TAKEN, REQUEST_ENDED } request_state;

struct bough_request {
    /* Fixed at the start. */
    const bough_model *model;
    bough_engine *engine;
    bough_request_options options; /* with its own copies; the stop strings are in `stops` */
    slice stops[MAX_STOP_STRINGS];
    cache_scope scope;
    bough_token stop_tokens[MAX_STOP_TOKENS];
    multimodal_prompt multimodal; /* `options.prompt` has a token for each of its rows */
    int limit;                    /* the path's greatest length */

    /* Written by the engine's thread. The reader may see what is published, and all once ENDED. */
    bough_token *path;       /* [limit]: the prompt, then the reply */
    bough_logprob *logprobs; /* if asked for: [scored token][the chosen token, then top_logprobs] */
    bool *drafted;           /* [limit]: whether the token was an accepted draft */
    int length;              /* of the path */
    int top_count;           /* the same for every token */
    bool over;               /* `finish` or `error` says why */
    bough_finish finish;
    bough_error error;
    bough_usage usage;

    /* Only the engine's thread uses these. */
    kv_sequence sequence;
    cache_mark *marks; /* [limit] */
    uint64_t arrival;
    int prompt_rows;          /* the prompt rows that passes have computed for it */
    int furthest;             /* the furthest position that it has ever computed */
    double overtaken_seconds; /* how long it has been the oldest overtaken request */
    long work_paid;           /* the grammar steps that it has made up for by skipping passes */
    double started_at, first_token_at;
    reply_text stop_finder;
    token_constraint constraint;

    /* Under the engine's lock. */
    request_state state;
    bool closed;   /* the client closed it while TAKEN, so the engine's thread frees it */
    int published; /* the length of the path that the reader may see */
    prefill_progress progress;
    bough_usage published_usage;
    pthread_cond_t changed;
    bough_request *next; /* while SUBMITTED */

    /* Only the reader uses these. */
    int read;    /* the length of the path whose events have been returned */
    bool halted; /* by request_halt, which also sets `halted_usage` */
    reply_text text;
    bough_usage halted_usage;
};

/* Checks and copies the options. Images need the model to have a tower. */
bough_request *request_new(const bough_model *model, int context,
                           const bough_request_options *options, bough_error *error);
void request_free(bough_request *request);

/* The engine's side. */
void request_fail(bough_request *request, const bough_error *error);
prefill_progress request_prefill_progress(const bough_request *request);
/* Whether the row at this position of the path needs logits during prefill or plain decoding. */
bool request_wants_logits(const bough_request *request, int position);
/* Uses such a row's logits to score the prompt's next token, or to sample the reply's. Returns that
 * token, or -1 after failing the request. */
bough_token request_advance(bough_request *request, sampler *picker, const float *logits,
                            int position);

/* The reader's side: the event for the next published token, and the final event. */
bough_event request_token_event(bough_request *request);
bough_event request_last_event(bough_request *request);

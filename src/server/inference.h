/* Runs an engine request for an HTTP client, independently of the API's format. */
#pragma once

#include "chat/turn.h"
#include "server/meter.h"

typedef struct {
    bough_logprob chosen;
    bough_logprob top[BOUGH_MAX_TOP_LOGPROBS];
    int top_count;
    size_t offset; /* in the reply, in characters, of the token's first byte */
} scored_token;

typedef struct {
    http_exchange *exchange;
    const served_model *served;
    const tokenizer *vocabulary;
    bough_request *request;
    meter watch;
    chat_turn *turn; /* if not NULL, it parses the reply, and `text` stays empty */
    bool logprobs;

    /* The output since the last inference_consume. `scores` is filled only with `logprobs`. */
    buffer text;
    scored_token *scores;
    size_t score_count, score_capacity;

    /* Set this after the start to put the prompt's text and scores before the reply's. The first of
     * those scores has a logprob of NaN. */
    token_list echo;
    bool echo_hides_first; /* the first token is a BOS that the client did not write */
    bool echo_only;        /* no reply is wanted */

    bool done;
    bough_finish finish; /* valid once `done` */
    bough_usage usage;   /* until `done`, only the token counts are valid */

    buffer bytes; /* of all scored tokens; the first `counted` bytes hold `characters` characters */
    size_t counted, characters;
} inference;

/* A request that the engine refuses fails here, and needs no inference_close. */
bool inference_start(inference *out, const api_call *call, const bough_request_options *options,
                     bough_error *error);
/* The same for a chat. `options` needs no prompt. */
bool inference_start_chat(inference *out, const api_call *call, const chat_request *wanted,
                          bough_request_options options, bough_error *error);
/* Processes the next event if it comes within a tenth of a second. Returns false if the engine
 * fails, the client has disconnected or the server is stopping. */
bool inference_advance(inference *job, bough_error *error);
void inference_consume(inference *job);
/* Stops unfinished work, and notes the counts and speeds in the log. */
void inference_close(inference *job);

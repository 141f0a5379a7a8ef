/* What Chat Completions and Completions share: common fields, the envelope, usage and the stream.
 */
#pragma once

#include "server/inference.h"

/* PART_WHOLE is an unstreamed response, and PART_CHUNK a chunk of a stream. PART_NO_TEXT is a chunk
 * before the reply's text, which in a chat has the role. */
typedef enum { PART_WHOLE, PART_NO_TEXT, PART_CHUNK } reply_part;

/* Writes the member of a choice that holds the new output. `id` is the response's. */
typedef void openai_text_writer(buffer *out, const inference *job, uint64_t id, reply_part part);

typedef struct {
    const char *id_prefix, *object, *chunk_object;
    int default_max_tokens; /* 0: none */
    bool announces;         /* a stream starts with a PART_NO_TEXT */
    /* Reads the route's own fields, and starts the job. */
    bool (*start)(const api_call *call, bough_request_options *options, inference *job,
                  bough_error *error);
    openai_text_writer *write_text;
    /* Writes the value of a choice's "logprobs" for job->scores. */
    void (*write_logprobs)(buffer *out, const inference *job);
} openai_route;

/* Does all the work of a route_handler for such a route. */
bool openai_generate(const openai_route *route, const api_call *call, bough_error *error);

void openai_write_logprob(buffer *out, float logprob);

/* GET requests to the hub, with redirects, retries and resumption. */
#pragma once

#include "base/buffer.h"

typedef struct hub_client hub_client;

/* Reads HF_ENDPOINT, the token and the certificate settings. Connects to nothing yet. */
hub_client *hub_client_open(bough_error *error);
void hub_client_close(hub_client *client);
/* The hub's address, without a final slash. It may hold a password, so it is not for messages. */
const char *hub_client_endpoint(const hub_client *client);
/* Whether the hub has rejected the user's token, so that requests now go without it. */
bool hub_client_dropped_token(const hub_client *client);

/* Where a body goes. */
typedef struct {
    void *context;
    bool (*write)(void *context, slice bytes, bough_error *error);
    /* Forgets all that was written: the body is about to come from its start. */
    bool (*rewind)(void *context, bough_error *error);
    /* Called at least once a second, while waiting too. May be NULL. */
    void (*tick)(void *context);
    uint64_t have; /* bytes that the sink holds; hub_get keeps count */
    uint64_t size; /* of a file, which is asked for from `have` on; 0 for a reply of the API */
    /* If so, the body is just the `size` bytes from `start` on. A server that sends the whole file
     * instead fails the request, and sets range_ignored. */
    bool is_part, range_ignored;
    uint64_t start;
} hub_sink;

/* A sink that appends to a buffer, up to a limit of 64 MiB. */
hub_sink hub_sink_into(buffer *bytes);

/* The token goes only to the endpoint's own scheme, host and port. */
bool hub_get(hub_client *client, const char *url, hub_sink *sink, bough_error *error);
/* Replaces `url` with that of the page after the reply just read, or empties it. */
bool hub_next_page(const hub_client *client, buffer *url, bough_error *error);

void hub_pause(double seconds);

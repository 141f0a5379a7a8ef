/* GET requests to the hub, with redirects, retries and resumption. */
#pragma once

#include "base/buffer.h"

typedef struct hub_client hub_client;

/* Reads HF_ENDPOINT, the token and the certificate settings. Connects to nothing yet. */
hub_client *hub_client_open(bough_error *error);
void hub_client_close(hub_client *client);
/* The hub's URL, without a trailing slash. It may contain a password, so do not print it. */
const char *hub_client_endpoint(const hub_client *client);
/* Whether the hub has rejected the user's token, so that requests now go without it. */
bool hub_client_dropped_token(const hub_client *client);

/* The destination of a response body. */
typedef struct {
    void *context;
    bool (*write)(void *context, slice bytes, bough_error *error);
    /* Discards everything written so far, because the body is about to restart from its first
     * byte. */
    bool (*rewind)(void *context, bough_error *error);
    /* Called at least once a second, while waiting too. May be NULL. */
    void (*tick)(void *context);
    uint64_t have; /* bytes that the sink holds; hub_get keeps count */
    uint64_t size; /* the file's size, requested from `have` on; 0 for an API response */
    /* If `is_part` is set, only the `size` bytes from `start` are requested. If the server sends
     * the whole file instead, the request fails and `range_ignored` is set. */
    bool is_part, range_ignored;
    uint64_t start;
} hub_sink;

/* A sink that appends to a buffer, up to a limit of 64 MiB. */
hub_sink hub_sink_into(buffer *bytes);

/* Fetches a URL into the sink. The access token is sent only to the endpoint's own scheme, host and
 * port. */
bool hub_get(hub_client *client, const char *url, hub_sink *sink, bough_error *error);
/* Replaces `url` with the next page's URL from the last response, or empties it if there is
 * none. */
bool hub_next_page(const hub_client *client, buffer *url, bough_error *error);

void hub_pause(double seconds);

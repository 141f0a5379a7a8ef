/* Access control: the Host and Origin checks, CORS and API keys. Any web page can send requests to
 * loopback, from its own origin or, by DNS rebinding, under its own host name. Both are refused
 * unless the user allows them. */
#pragma once

#include "server/http/http.h"

typedef struct {
    const char *origins, *hosts; /* comma-separated, "*" for all; or NULL */
    const char *own_host;        /* what the server was told to listen on */
    const char *keys;            /* comma-separated; NULL if none is needed */
    bool loopback;
} access_rules;

/* Fails if the key cannot be sent in a header. */
bool access_check_key(const char *key, bough_error *error);
/* Fails on such a key too, and on a list entry that no request could match. */
bool access_check_rules(const access_rules *rules, bough_error *error);
/* Checks Host and Origin, and adds the CORS headers for an allowed origin. */
bool access_admit(const access_rules *rules, http_exchange *exchange, bough_error *error);
/* Returns the server's key that the request sent as a bearer token or in x-api-key; empty if it
 * sent none of them. */
slice access_key(const access_rules *rules, const http_exchange *exchange);
/* Fails if the server has keys and the request sent none of them. */
bool access_authenticate(const access_rules *rules, http_exchange *exchange, bough_error *error);

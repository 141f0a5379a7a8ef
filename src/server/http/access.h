/* Which callers to serve. Any web page can send requests to loopback, under its own origin or,
 * by DNS rebinding, under its own host name; both are refused unless the user allows them. */
#pragma once

#include "server/http/http.h"

typedef struct {
    const char *origins, *hosts; /* comma-separated, "*" for all; or NULL */
    const char *own_host;        /* what the server was told to listen on */
    const char *keys;            /* comma-separated; NULL if none is needed */
    bool loopback;
} access_rules;

/* Refuses a key that a header could not carry. */
bool access_check_key(const char *key, bough_error *error);
/* Refuses that too, and a list entry that no request could match. */
bool access_check_rules(const access_rules *rules, bough_error *error);
/* Checks Host and Origin, and adds the CORS headers for an allowed origin. */
bool access_admit(const access_rules *rules, http_exchange *exchange, bough_error *error);
/* Which of the server's keys came as a bearer token or in x-api-key; empty if none did. */
slice access_key(const access_rules *rules, const http_exchange *exchange);
/* Checks that one did, if the server has keys. */
bool access_authenticate(const access_rules *rules, http_exchange *exchange, bough_error *error);

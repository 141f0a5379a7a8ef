/* The socket that the server listens on. */
#pragma once

#include "base/error.h"

typedef struct {
    int socket;
    bool loopback; /* only this machine can connect */
    char url[160]; /* "http://127.0.0.1:8000", with the port that was really bound */
} listener;

/* `host` is an address or a name; port 0 takes any free port. */
bool listener_open(listener *out, const char *host, int port, bough_error *error);
/* Whether the text is an IPv4 or IPv6 address, and if so whether it is a loopback one. */
bool listener_read_address(const char *text, bool *loopback);

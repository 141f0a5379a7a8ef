/* Reads from /props what an agent needs to know about a server. */
#pragma once

#include "cli/address.h"

typedef struct {
    char url[ADDRESS_BYTES];
    const char *key; /* NULL if it needs none */
    char model[256]; /* only characters that no agent's settings treat as syntax */
    int context;
    bool reasons;    /* the model can think before it answers */
    bool has_vision; /* the model takes images */
} launch_target;

/* Waits while the server loads its model. BOUGH_NOT_FOUND: nothing listens there. */
bool target_ask(launch_target *out, const char *url, const char *key, bough_error *error);

/* A conversation whose replies go to standard output, and their speed to standard error. */
#pragma once

#include "cli/runner.h"

typedef struct {
    const runner *running;
    const char *system;            /* or NULL */
    bough_request_options request; /* all but the prompt */
    bool fresh_seeds;              /* draw a seed for each reply */
    buffer turns;                  /* the messages so far: JSON objects, each followed by a comma */
} dialogue;

/* Adds the user's message and the reply, which a caught interrupt cuts short. If no reply comes,
 * the conversation stays as it was. One that meets the end of the context is BOUGH_TOO_LONG. */
bool dialogue_say(dialogue *talk, slice message, bough_error *error);
/* Forgets the messages and frees their memory. */
void dialogue_clear(dialogue *talk);

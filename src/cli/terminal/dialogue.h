/* A conversation whose replies go to standard output; reasoning and speeds go to standard error. */
#pragma once

#include "chat/transcript.h"
#include "cli/runner.h"

typedef struct {
    const runner *running;
    const char *system;            /* or NULL */
    const image_list *images;      /* they come before the first message's text */
    bough_request_options request; /* all but the prompt */
    bool fresh_seeds;              /* draw a seed for each reply */
    chat_switch thinking;
    transcript script; /* the messages so far */
} dialogue;

/* Adds the user's message and the reply, which a caught interrupt cuts short. If no reply comes,
 * the conversation stays as it was. One that meets the end of the context is BOUGH_TOO_LONG. */
bool dialogue_say(dialogue *talk, slice message, bough_error *error);
/* Forgets the messages and frees their memory. */
void dialogue_clear(dialogue *talk);

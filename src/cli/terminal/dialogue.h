/* A chat in the terminal. Replies go to standard output; reasoning and speeds go to standard
 * error. */
#pragma once

#include "chat/transcript.h"
#include "cli/runner.h"

typedef struct {
    const runner *running;
    const char *system;            /* or NULL */
    const image_list *images;      /* they come before the first message's text */
    bough_request_options request; /* everything but the prompt */
    bool fresh_seeds;              /* draw a seed for each reply */
    chat_switch thinking;
    transcript script; /* the messages so far */
} dialogue;

/* Adds the user's message and generates the reply, which a caught interrupt cuts short. If no reply
 * comes, the conversation stays as it was. A reply that fills the context fails with
 * BOUGH_TOO_LONG. */
bool dialogue_say(dialogue *talk, slice message, bough_error *error);
/* Forgets the messages and frees their memory. */
void dialogue_clear(dialogue *talk);
